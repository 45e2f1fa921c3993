#include "src/dns/name.h"

#include "src/dns/message.h"

enum { POINTER = 0xc0, POINTERS_MAX = 127 };

static uint8_t lower(uint8_t c)
{
    return c >= 'A' && c <= 'Z' ? (uint8_t)(c + ('a' - 'A')) : c;
}

/* Pointers lead backwards and are few, so a name can neither loop nor take long to read. */
static void follow_pointer(struct doc_reader *at, size_t target, unsigned pointers)
{
    if (target < DOC_DNS_HEADER_LEN || target + 2 >= at->pos || pointers > POINTERS_MAX)
        at->failed = true;
    else
        at->pos = target;
}

size_t doc_dns_name_read(struct doc_reader *r, uint8_t *out)
{
    struct doc_reader at = *r;
    unsigned pointers = 0;
    size_t len = 0;

    while (!at.failed) {
        size_t label_len = doc_reader_u8(&at);

        if (label_len >= POINTER) {
            size_t target = (label_len - POINTER) << 8 | doc_reader_u8(&at);

            if (pointers++ == 0)
                r->pos = at.pos;
            follow_pointer(&at, target, pointers);
            continue;
        }
        const uint8_t *label = doc_reader_take(&at, label_len);

        if (!label || label_len > DOC_DNS_LABEL_MAX || len + 1 + label_len > DOC_DNS_NAME_MAX)
            break;
        if (out)
            doc_copy(out + len, label - 1, 1 + label_len);
        len += 1 + label_len;
        if (pointers == 0)
            r->pos = at.pos;
        if (label_len == 0)
            return len;
    }
    r->failed = true;
    return 0;
}

const uint8_t *doc_dns_name_next_label(const uint8_t *msg, size_t *pos)
{
    while (msg[*pos] >= POINTER)
        *pos = doc_load_u16(msg + *pos) & 0x3fffU;
    const uint8_t *label = msg + *pos;

    *pos += 1U + *label;
    return label;
}

bool doc_dns_name_equal_at(const uint8_t *msg_a, size_t pos_a, const uint8_t *msg_b, size_t pos_b)
{
    for (;;) {
        const uint8_t *a = doc_dns_name_next_label(msg_a, &pos_a);
        const uint8_t *b = doc_dns_name_next_label(msg_b, &pos_b);

        /* The length byte is below 'A', so it compares like the rest. */
        for (size_t i = 0; i <= *a; i++)
            if (lower(a[i]) != lower(b[i]))
                return false;
        if (*a == 0)
            return true;
    }
}

size_t doc_dns_name_len(const uint8_t *name)
{
    size_t len = 0;

    while (name[len] != 0)
        len += 1U + name[len];
    return len + 1;
}

bool doc_dns_name_equal(const uint8_t *a, const uint8_t *b)
{
    return doc_dns_name_equal_at(a, 0, b, 0);
}

bool doc_dns_name_is_under(const uint8_t *name, const uint8_t *zone)
{
    size_t name_len = doc_dns_name_len(name);
    size_t zone_len = doc_dns_name_len(zone);
    size_t pos = 0;

    while (name_len - pos > zone_len)
        pos += 1U + name[pos];
    return name_len - pos == zone_len && doc_dns_name_equal(name + pos, zone);
}

void doc_dns_name_lower(uint8_t *name)
{
    size_t len = doc_dns_name_len(name);

    for (size_t i = 0; i < len; i++)
        name[i] = lower(name[i]);
}
