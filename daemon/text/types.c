#include "daemon/text/types.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <syslog.h>

#include "src/dns/message.h"

static const struct type {
    uint16_t number;
    const char *name, *fields;
} types[] = {
    { 1, "A", "a" },
    { 2, "NS", "n" },
    { 5, "CNAME", "n" },
    { 6, "SOA", "nn44444" },
    { 10, "NULL", NULL },
    { 12, "PTR", "n" },
    { 13, "HINFO", "ss" },
    { 15, "MX", "2n" },
    { 16, "TXT", "S" },
    { 17, "RP", "nn" },
    { 18, "AFSDB", "2n" },
    { 28, "AAAA", "A" },
    { 29, "LOC", NULL },
    { 33, "SRV", "222n" },
    { 35, "NAPTR", "22sssn" },
    { 36, "KX", "2n" },
    { 37, "CERT", NULL },
    { 39, "DNAME", "n" },
    { 41, "OPT", NULL },
    { 43, "DS", "211x" },
    { 44, "SSHFP", "11x" },
    { 45, "IPSECKEY", NULL },
    { 46, "RRSIG", "t114TT2nb" },
    { 47, "NSEC", "nm" },
    { 48, "DNSKEY", "211b" },
    { 49, "DHCID", "b" },
    { 50, "NSEC3", "112hzm" },
    { 51, "NSEC3PARAM", "112h" },
    { 52, "TLSA", "111x" },
    { 53, "SMIMEA", "111x" },
    { 59, "CDS", "211x" },
    { 60, "CDNSKEY", "211b" },
    { 61, "OPENPGPKEY", "b" },
    { 62, "CSYNC", "42m" },
    { 63, "ZONEMD", "411x" },
    { 64, "SVCB", "2np" },
    { 65, "HTTPS", "2np" },
    { 99, "SPF", "S" },
    { 249, "TKEY", NULL },
    { 250, "TSIG", NULL },
    { 251, "IXFR", NULL },
    { 252, "AXFR", NULL },
    { 255, "ANY", NULL },
    { 256, "URI", "22q" },
    { 257, "CAA", "1wq" },
};

static const char *const levels[] = {
    [LOG_ERR] = "err",   [LOG_WARNING] = "warning", [LOG_NOTICE] = "notice",
    [LOG_INFO] = "info", [LOG_DEBUG] = "debug",
};

static const struct type *find_type(uint16_t number)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].number == number)
            return &types[i];
    return NULL;
}

static const char *numbered(const char *prefix, unsigned number, char out[MNEMONIC_MAX])
{
    text_format(out, MNEMONIC_MAX, "%s%u", prefix, number);
    return out;
}

const char *type_to_text(uint16_t type, char out[MNEMONIC_MAX])
{
    const struct type *known = find_type(type);
    return known ? known->name : numbered("TYPE", type, out);
}

const char *class_to_text(uint16_t rclass, char out[MNEMONIC_MAX])
{
    static const char *const names[] = { [1] = "IN", [3] = "CH", [4] = "HS" };
    if (rclass < COUNT_OF(names) && names[rclass])
        return names[rclass];
    return numbered("CLASS", rclass, out);
}

const char *rcode_to_text(unsigned rcode, char out[MNEMONIC_MAX])
{
    static const char *const names[] = { "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN",
                                         "NOTIMP",  "REFUSED", "YXDOMAIN" };
    return rcode < COUNT_OF(names) ? names[rcode] : numbered("RCODE", rcode, out);
}

bool type_from_text(uint16_t *type, const char *text)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcasecmp(types[i].name, text) == 0) {
            *type = types[i].number;
            return true;
        }
    }
    const char *digits = strncasecmp(text, "TYPE", 4) == 0 ? text + 4 : text;
    if (!*digits || digits[strspn(digits, "0123456789")])
        return false;
    unsigned long number = strtoul(digits, NULL, 10);
    *type = (uint16_t)number;
    return number <= UINT16_MAX;
}

bool type_can_be_asked(uint16_t type)
{
    enum { FIRST_META_TYPE = 128 }; /* RFC 6895 section 3.1 */
    return type != 0 && type != DOC_DNS_OPT && (type < FIRST_META_TYPE || type >= DOC_DNS_ANY);
}

const char *type_fields(uint16_t type)
{
    const struct type *known = find_type(type);
    return known ? known->fields : NULL;
}

const char *log_level_to_text(int level)
{
    return levels[level < LOG_ERR || level > LOG_DEBUG ? LOG_ERR : level];
}

int log_level_from_text(const char *text)
{
    for (int level = LOG_ERR; level <= LOG_DEBUG; level++)
        if (strcasecmp(levels[level], text) == 0)
            return level;
    return -1;
}
