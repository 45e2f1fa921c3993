#include "src/exchange/exchange.h"

#include "src/dns/ttl.h"

enum doc_status doc_exchange_accept_answer(uint8_t *answer, size_t len, const uint8_t *query,
                                           size_t query_len, uint32_t max_age)
{
    /* Validate last: a hostile name may point into a TTL, and change along with it. */
    doc_dns_ttl_add(answer, len, max_age);
    if (doc_dns_validate(answer, len) != DOC_OK)
        return DOC_MALFORMED;
    return doc_dns_answers(answer, len, query, query_len) ? DOC_OK : DOC_MISMATCH;
}
