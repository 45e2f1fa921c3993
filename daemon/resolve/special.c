#include "daemon/resolve/special.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/base.h"

#define UNLESS_ROUTED "; to send it to an upstream, list its domain in that upstream's Domains="
#define IN_ADDR "\7in-addr\4arpa"
#define IP6 "\3ip6\4arpa"
#define ZEROS "\0010\0010\0010\0010\0010\0010\0010"
#define ZEROS_31 ZEROS ZEROS ZEROS ZEROS "\0010\0010\0010"

enum { EMPTY_ZONE_TTL_S = 10800 };

static const char invalid[] = "names under .invalid never exist (RFC 6761)" UNLESS_ROUTED;
static const char onion[] = "names under .onion are Tor's (RFC 7686)" UNLESS_ROUTED;
static const char mdns[] = "names under .local are for multicast DNS (RFC 6762)" UNLESS_ROUTED;
static const char link_local[] =
    "the names of link-local addresses are for multicast DNS (RFC 6762)" UNLESS_ROUTED;
static const char designated[] =
    "resolver.arpa would point clients past docd (RFC 9462)" UNLESS_ROUTED;
static const char machine[] =
    "it stands for an address of the default route, and this machine has none; "
    "a line in HostsFile= can give it one";
static const char private_zone[] =
    "it is in a private zone, and PrivateZones=local; set PrivateZones=forward, "
    "or list its domain or network in an upstream's Domains=";

static const struct row {
    const char *name;
    enum special_kind kind;
    const char *rule;
    uint8_t first, last; /* if set, the zones are those with one of these numbers before the name */
} rows[] = {
    { "\7invalid", SPECIAL_ABSENT, .rule = invalid },
    { "\5onion", SPECIAL_ABSENT, .rule = onion },
    { "\5local", SPECIAL_ABSENT, .rule = mdns },
    { "\003254\003169" IN_ADDR, SPECIAL_ABSENT, .rule = link_local },
    { "\0018\1e\1f" IP6, SPECIAL_ABSENT, .rule = link_local },
    { "\0019\1e\1f" IP6, SPECIAL_ABSENT, .rule = link_local },
    { "\1a\1e\1f" IP6, SPECIAL_ABSENT, .rule = link_local },
    { "\1b\1e\1f" IP6, SPECIAL_ABSENT, .rule = link_local },
    { "\10_gateway", SPECIAL_ABSENT, .rule = machine },
    { "\11_outbound", SPECIAL_ABSENT, .rule = machine },
    { "\10resolver\4arpa", SPECIAL_NO_DATA, .rule = designated }, /* sections 6.1 and 6.4 */

    /* RFC 6303 section 4 */
    { "\00210" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\003172" IN_ADDR, SPECIAL_PRIVATE, private_zone, 16, 31 },
    { "\003168\003192" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\0010" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\003127" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\0012\0010\003192" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\003100\00251\003198" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\003113\0010\003203" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { "\003255\003255\003255\003255" IN_ADDR, SPECIAL_PRIVATE, .rule = private_zone },
    { ZEROS_31 IP6, SPECIAL_PRIVATE, private_zone, 0, 1 },
    { "\1d\1f" IP6, SPECIAL_PRIVATE, .rule = private_zone },
    { "\0018\1b\1d\0010\0011\0010\0010\0012" IP6, SPECIAL_PRIVATE, .rule = private_zone },

    { "\003100" IN_ADDR, SPECIAL_PRIVATE, private_zone, 64, 127 }, /* RFC 7793 */
    { "\4home\4arpa", SPECIAL_PRIVATE, .rule = private_zone },     /* RFC 8375 */
    { "\4test", SPECIAL_PRIVATE, .rule = private_zone },           /* RFC 6761 section 6.2 */
    { "\3alt", SPECIAL_PRIVATE, .rule = private_zone },            /* RFC 9476 */
};

static bool is_in_range(const struct row *row, const uint8_t *label)
{
    char text[DOC_DNS_LABEL_MAX + 1] = "";
    char *end;

    memcpy(text, label + 1, label[0]);
    unsigned long number = strtoul(text, &end, 10);

    return end == text + label[0] && number >= row->first && number <= row->last;
}

/* The length of the row's zone that holds the name, or 0. */
static size_t match_len(const struct row *row, const uint8_t *name)
{
    const uint8_t *zone = (const uint8_t *)row->name;

    if (row->last == 0)
        return doc_dns_name_is_under(name, zone) ? doc_dns_name_len(zone) : 0;
    for (; *name; name += *name + 1)
        if (doc_dns_name_equal(name + *name + 1, zone))
            return is_in_range(row, name) ? doc_dns_name_len(name) : 0;
    return 0;
}

struct special_zone special_zone_find(const uint8_t *name, bool with_private)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        size_t len = with_private || row->kind != SPECIAL_PRIVATE ? match_len(row, name) : 0;

        if (len > 0)
            return (struct special_zone){ row->kind, len, row->rule };
    }
    return (struct special_zone){ SPECIAL_NONE, 0, NULL };
}

/* A host may well be called "local" or "onion". */
bool special_name_is_absolute(const uint8_t *name)
{
    struct special_zone zone = special_zone_find(name, false);

    return zone.rule == machine || (zone.kind != SPECIAL_NONE && name[*name + 1] != 0);
}

enum doc_dns_rcode special_zone_rcode(const struct special_zone *zone, const uint8_t *name)
{
    bool exists = zone->kind == SPECIAL_NO_DATA ||
                  (zone->kind == SPECIAL_PRIVATE && doc_dns_name_len(name) == zone->len);

    return exists ? DOC_DNS_NOERROR : DOC_DNS_NXDOMAIN;
}

/* RFC 6303 section 3. The SOA lets clients cache the denial. */
void special_zone_add_records(const struct special_zone *zone,
                              const struct doc_dns_question *question,
                              struct doc_dns_builder *answer)
{
    static const uint8_t mailbox[] = "\6nobody\7invalid";
    static const uint32_t numbers[] = { 1, 3600, 1200, 604800, EMPTY_ZONE_TTL_S };
    const uint8_t *apex = question->name + doc_dns_name_len(question->name) - zone->len;
    uint8_t rdata[DOC_DNS_NAME_MAX + sizeof mailbox + sizeof numbers];
    struct doc_writer w = { .buf = rdata, .cap = sizeof rdata };
    bool is_answer = apex == question->name && zone->kind == SPECIAL_PRIVATE &&
                     (question->type == DOC_DNS_SOA || question->type == DOC_DNS_NS);
    uint16_t type = is_answer ? question->type : DOC_DNS_SOA;

    if (zone->kind == SPECIAL_ABSENT)
        return;
    doc_writer_bytes(&w, apex, zone->len);
    if (type == DOC_DNS_SOA) {
        doc_writer_bytes(&w, mailbox, sizeof mailbox);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            doc_writer_u32(&w, numbers[i]);
    }
    struct doc_dns_new_record record = {
        .name = apex,
        .type = type,
        .rclass = DOC_DNS_CLASS_IN,
        .ttl = EMPTY_ZONE_TTL_S,
        .rdata = rdata,
        .rdata_len = w.len,
    };

    doc_dns_build_record(answer, is_answer ? DOC_DNS_ANSWER : DOC_DNS_AUTHORITY, &record);
}
