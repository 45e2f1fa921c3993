#include "tests/unit/support/nonces.h"

#include <stdlib.h>

#include "src/hash/siphash.h"

bool nonces_note(struct nonces *nonces, const struct doc_coap_message *m,
                 const struct doc_oscore_binding *request)
{
    static const uint8_t key[DOC_SIPHASH_KEY_LEN];
    struct doc_oscore_option option;

    if (doc_oscore_read_option(m, &option) != DOC_OK || nonces->count == NONCES_MAX)
        abort();
    /* A nonce is a Partial IV and the end that chose it (RFC 8613 section 5.2). */
    bool is_peers = request && option.piv.len == 0;
    uint64_t nonce =
        2 * doc_oscore_piv_to_sequence(is_peers ? &request->piv : &option.piv) + is_peers;
    uint64_t text_hash = doc_siphash(key, m->payload, m->payload_len);

    for (size_t i = 0; i < nonces->count; i++)
        if (nonces->seen[i].nonce == nonce)
            return nonces->seen[i].text_hash == text_hash;
    nonces->seen[nonces->count].nonce = nonce;
    nonces->seen[nonces->count++].text_hash = text_hash;
    return true;
}
