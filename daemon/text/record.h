/* DNS records in presentation format, as dig prints them. The text is printable ASCII. */
#ifndef DOCD_TEXT_RECORD_H
#define DOCD_TEXT_RECORD_H

#include "daemon/base/base.h"
#include "src/dns/builder.h"

enum { FQDN_TEXT_MAX = DOC_DNS_NAME_TEXT_MAX + 1 };

/* With the last dot; returns out. */
const char *fqdn_to_text(const uint8_t *name, char out[FQDN_TEXT_MAX]);

/*
 * The record's data, for the caller to free; NULL when out of memory. Data of an unknown type, or
 * that breaks its type's layout, takes the generic form of RFC 3597.
 */
char *rdata_to_text(const struct doc_dns_new_record *record);

/* Visits the records of one section of a valid message, uncompressed, until `visit` says false. */
typedef bool record_visit_fn(void *user, const struct doc_dns_new_record *record);
bool records_each(const uint8_t *msg, size_t len, enum doc_dns_section section,
                  record_visit_fn *visit, void *user);

#endif
