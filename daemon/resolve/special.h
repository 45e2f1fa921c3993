/* Special-use zones, which docd answers for itself unless Domains= routes them to an upstream. */
#ifndef DOCD_RESOLVE_SPECIAL_H
#define DOCD_RESOLVE_SPECIAL_H

#include "src/dns/builder.h"

enum special_kind {
    SPECIAL_NONE,
    SPECIAL_ABSENT,  /* it is not in the DNS */
    SPECIAL_PRIVATE, /* an empty zone (RFC 6303), with PrivateZones=local only */
    SPECIAL_NO_DATA, /* likewise, but always, and with every name in it */
};

struct special_zone {
    enum special_kind kind;
    size_t len;       /* of its name, with which the name that was looked for ends */
    const char *rule; /* for users: why its names stay here, and what changes that */
};

struct special_zone special_zone_find(const uint8_t *name, bool with_private);
/* Whether a search domain would carry the name to the link after all, as x.onion.example.org. */
bool special_name_is_absolute(const uint8_t *name);

enum doc_dns_rcode special_zone_rcode(const struct special_zone *zone, const uint8_t *name);
/* Adds the records, if any, to a message that has its question. */
void special_zone_add_records(const struct special_zone *zone,
                              const struct doc_dns_question *question,
                              struct doc_dns_builder *answer);

#endif
