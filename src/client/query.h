#ifndef DOC_CLIENT_QUERY_H
#define DOC_CLIENT_QUERY_H

#include <doc/doc.h>

enum { DOC_EDNS_MQTYPE_QUERY = 20, DOC_EDNS_MQTYPE_RESPONSE = 21 }; /* RFC 10029 */

/* Of both families, A is the question and AAAA comes second. */
static inline uint16_t doc_type_of_family(unsigned families)
{
    return families & DOC_IPV4 ? DOC_TYPE_A : DOC_TYPE_AAAA;
}

/* As doc_query_write, for one family or both. In dns+cbor it invites denials without an SOA. */
enum doc_status doc_query_write_host(struct doc_payload *query, const char *name, unsigned families,
                                     bool cbor, void *buf, size_t cap);

#endif
