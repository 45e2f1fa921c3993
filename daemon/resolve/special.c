#include "daemon/resolve/special.h"

#include "daemon/base/base.h"

static const char *const zones[] = {
    "\7invalid", /* RFC 6761 section 6.4 */
    "\5onion",   /* RFC 7686 section 2 */
    /* Multicast DNS, with the reverse zones of link-local addresses: RFC 6762 section 22.1 */
    "\5local",
    "\003254\003169\7in-addr\4arpa",
    "\0018\1e\1f\3ip6\4arpa",
    "\0019\1e\1f\3ip6\4arpa",
    "\1a\1e\1f\3ip6\4arpa",
    "\1b\1e\1f\3ip6\4arpa",
};

size_t special_zone_len(const uint8_t *name)
{
    for (size_t i = 0; i < COUNT_OF(zones); i++)
        if (doc_dns_name_is_under(name, (const uint8_t *)zones[i]))
            return doc_dns_name_len((const uint8_t *)zones[i]);
    return 0;
}
