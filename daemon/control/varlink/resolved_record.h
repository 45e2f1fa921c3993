/* A DNS record as io.systemd.Resolve describes it. */
#ifndef DOCD_CONTROL_VARLINK_RESOLVED_RECORD_H
#define DOCD_CONTROL_VARLINK_RESOLVED_RECORD_H

#include "daemon/text/json.h"
#include "src/dns/builder.h"

/* A ResolvedRecord: the wire form in base64, and the fields of the common types. */
json_object *resolved_record(const struct doc_dns_new_record *record);
/* An array of numbers, which is how that interface writes an address. */
json_object *resolved_bytes(const uint8_t *bytes, size_t len);

#endif
