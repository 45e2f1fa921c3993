#include "src/server/representation.h"

#include <string.h>

#include "src/dns/builder.h"
#include "src/dns/rdata.h"
#include "src/dns/ttl.h"
#include "src/hash/siphash.h"

/* Holds the names of any record; only a long tail, such as a signature, is left out. */
enum { SORT_KEY_MAX = 2 * DOC_DNS_NAME_MAX + 32 };

static int compare_bytes(const uint8_t *a, size_t a_len, const uint8_t *b, size_t b_len)
{
    int order = memcmp(a, b, a_len < b_len ? a_len : b_len);

    return order != 0 ? order : (a_len > b_len) - (a_len < b_len);
}

static int compare_data(const uint8_t *msg, const struct doc_dns_record *a,
                        const struct doc_dns_record *b)
{
    if (!doc_dns_rdata_layout(a->type))
        return compare_bytes(msg + a->rdata_pos, a->rdata_len, msg + b->rdata_pos, b->rdata_len);

    /* How a name is compressed depends on the order that the records came in. */
    uint8_t keys[2][SORT_KEY_MAX];
    struct doc_writer a_key = { .buf = keys[0], .cap = SORT_KEY_MAX };
    struct doc_writer b_key = { .buf = keys[1], .cap = SORT_KEY_MAX };

    doc_dns_rdata_expand(msg, a, &a_key);
    doc_dns_rdata_expand(msg, b, &b_key);
    return compare_bytes(a_key.buf, a_key.len, b_key.buf, b_key.len);
}

/* Shell sort: no recursion, and not quadratic on a large set. */
static void sort_set(const uint8_t *msg, struct doc_dns_record *set, size_t count)
{
    size_t gap = 1;

    while (gap < count / 3)
        gap = 3 * gap + 1;
    for (; gap > 0; gap /= 3) {
        for (size_t i = gap; i < count; i++) {
            struct doc_dns_record moving = set[i];
            size_t at = i;

            for (; at >= gap && compare_data(msg, &set[at - gap], &moving) > 0; at -= gap)
                set[at] = set[at - gap];
            set[at] = moving;
        }
    }
}

static void put_set(struct doc_dns_builder *b, const uint8_t *msg, struct doc_dns_record *set,
                    size_t count)
{
    sort_set(msg, set, count);
    for (size_t i = 0; i < count; i++)
        doc_dns_build_copy(b, msg, &set[i]);
}

static bool in_one_set(const uint8_t *msg, const struct doc_dns_record *a,
                       const struct doc_dns_record *b)
{
    return a->section == b->section && a->type == b->type && a->rclass == b->rclass &&
           doc_dns_name_equal_at(msg, a->name_pos, msg, b->name_pos);
}

size_t doc_representation_sort(const uint8_t *msg, size_t len, struct doc_dns_record *scratch,
                               size_t scratch_count, uint8_t *out, size_t cap)
{
    struct doc_dns_parser parser;
    struct doc_dns_question question;
    struct doc_dns_builder builder;
    struct doc_dns_record record;
    size_t count = 0;

    if (!doc_dns_parse_begin(&parser, msg, len) || !doc_dns_get_question(msg, len, &question))
        return 0;
    doc_dns_build_begin(&builder, out, cap, parser.id, parser.flags);
    doc_dns_build_question(&builder, &question);
    while (doc_dns_parse_next(&parser, &record)) {
        if (count == scratch_count || (count > 0 && !in_one_set(msg, &scratch[0], &record))) {
            put_set(&builder, msg, scratch, count);
            count = 0;
        }
        scratch[count++] = record;
    }
    put_set(&builder, msg, scratch, count);
    return builder.writer.failed ? 0 : builder.writer.len;
}

uint32_t doc_representation_take_max_age(uint8_t *msg, size_t len)
{
    uint32_t max_age = doc_dns_ttl_min(msg, len);

    doc_dns_ttl_subtract(msg, len, max_age);
    return max_age;
}

void doc_representation_tag(struct doc_representation *representation)
{
    static const uint8_t key[DOC_SIPHASH_KEY_LEN] = { 0 };

    doc_store_u32(representation->etag,
                  (uint32_t)doc_siphash(key, representation->body, representation->len));
}
