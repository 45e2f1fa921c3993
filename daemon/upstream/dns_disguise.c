#include "daemon/upstream/dns_disguise.h"

#include <ctype.h>
#include <string.h>

#include "src/dns/message.h"

enum { TCP_LENGTH_LEN = 2 };

void disguise_init(struct disguise *disguise, const uint8_t *name)
{
    size_t len = doc_dns_name_len(name);

    memcpy(disguise->real, name, len);
    memcpy(disguise->shown, name, len);
    for (uint8_t *label = disguise->shown; *label != 0; label += 1 + *label)
        for (uint8_t *byte = label + 1; byte <= label + *label; byte++)
            if (!(isascii(*byte) && isalnum(*byte)) && *byte != '-' && *byte != '_')
                *byte = '_';
    disguise->len = memcmp(disguise->real, disguise->shown, len) == 0 ? 0 : len;
}

static void replace_name(uint8_t *bytes, size_t len, const uint8_t *from, const uint8_t *to,
                         size_t name_len)
{
    for (size_t start = 0; start <= TCP_LENGTH_LEN; start += TCP_LENGTH_LEN) {
        size_t pos = start + DOC_DNS_HEADER_LEN;

        if (pos + name_len <= len && memcmp(bytes + pos, from, name_len) == 0) {
            memcpy(bytes + pos, to, name_len);
            return;
        }
    }
}

void disguise_put_on(const struct disguise *disguise, uint8_t *bytes, size_t len)
{
    replace_name(bytes, len, disguise->real, disguise->shown, disguise->len);
}

void disguise_take_off(const struct disguise *disguise, uint8_t *bytes, size_t len)
{
    replace_name(bytes, len, disguise->shown, disguise->real, disguise->len);
}
