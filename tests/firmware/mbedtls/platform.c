/* What Mbed TLS needs of the example's board: random bytes, and a heap. */
#include <psa/crypto.h>

#include "board.h"

psa_status_t mbedtls_psa_external_get_random(mbedtls_psa_external_random_context_t *context,
                                             uint8_t *out, size_t cap, size_t *len)
{
    *len = cap;
    return board_random(context, out, cap) ? PSA_SUCCESS : PSA_ERROR_INSUFFICIENT_ENTROPY;
}

void *_sbrk(ptrdiff_t more);

void *_sbrk(ptrdiff_t more)
{
    static _Alignas(8) uint8_t heap[4096];
    static size_t used;

    if ((size_t)more > sizeof heap - used)
        return (void *)-1;
    used += (size_t)more;
    return heap + used - more;
}
