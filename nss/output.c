#include "nss/output.h"

#include <string.h>

/* The caller's buffer may start anywhere. */
static void *reserve_aligned(struct doc_writer *w, size_t len)
{
    doc_writer_reserve(w, -((uintptr_t)w->buf + w->len) % _Alignof(struct gaih_addrtuple));
    return doc_writer_reserve(w, len);
}

static char *copy_name(struct doc_writer *w, struct doc_text name)
{
    char *copy = (char *)doc_writer_reserve(w, name.len + 1);

    return copy ? memcpy(copy, name.at, name.len + 1) : NULL;
}

static bool write_hostent(const struct output *output, const struct doc_host_record *record,
                          size_t turn, struct doc_writer *w)
{
    size_t len = output->address_len;
    size_t count = output->address ? 1 : record->ipv4_count + record->ipv6_count;
    char **names = reserve_aligned(w, (record->name_count + 1) * sizeof *names);
    char **addresses = reserve_aligned(w, (count + 1) * sizeof *addresses);
    char *bytes = reserve_aligned(w, count * len);
    struct doc_reader items = record->items;
    struct doc_host_item item;
    size_t name_count = 0;

    while (!w->failed && doc_host_record_next(&items, &item)) {
        if (item.address_len == 0)
            names[name_count++] = copy_name(w, item.name);
        else
            memcpy(bytes + (turn++ % count) * len, item.address, len);
    }
    if (w->failed)
        return false;
    if (output->address)
        memcpy(bytes, output->address, len);
    for (size_t i = 0; i < count; i++)
        addresses[i] = bytes + i * len;
    addresses[count] = NULL;
    names[name_count] = NULL;
    *output->host = (struct hostent){
        .h_name = names[0],
        .h_aliases = names + 1,
        .h_addrtype = len == 4 ? AF_INET : AF_INET6,
        .h_length = (int)len,
        .h_addr_list = addresses,
    };
    return true;
}

static bool write_tuples(const struct output *output, const struct doc_host_record *record,
                         size_t turn, struct doc_writer *w)
{
    size_t count = record->ipv4_count + record->ipv6_count;
    struct gaih_addrtuple *tuples = reserve_aligned(w, count * sizeof *tuples);
    struct doc_reader items = record->items;
    struct doc_host_item item;
    size_t ipv4_turn = turn;
    size_t ipv6_turn = turn;
    char *name = NULL;

    while (!w->failed && doc_host_record_next(&items, &item)) {
        if (item.address_len == 0) {
            name = name ? name : copy_name(w, item.name);
            continue;
        }
        bool ipv4 = item.address_len == 4;
        size_t i = ipv4 ? ipv4_turn++ % record->ipv4_count
                        : record->ipv4_count + ipv6_turn++ % record->ipv6_count;

        tuples[i] = (struct gaih_addrtuple){ .family = ipv4 ? AF_INET : AF_INET6 };
        memcpy(tuples[i].addr, item.address, item.address_len);
    }
    if (w->failed)
        return false;
    for (size_t i = 0; i < count; i++) {
        tuples[i].name = name;
        tuples[i].next = i + 1 < count ? &tuples[i + 1] : NULL;
    }
    /* nscd and older versions of getaddrinfo supply the first tuple themselves. */
    if (*output->tuples)
        **output->tuples = tuples[0];
    else
        *output->tuples = tuples;
    return true;
}

bool output_write(const struct output *output, const struct doc_host_record *record, size_t turn)
{
    struct doc_writer w = { .buf = (uint8_t *)output->buffer, .cap = output->buffer_len };

    if (output->buffer_len == 0 || !(output->host ? write_hostent(output, record, turn, &w)
                                                  : write_tuples(output, record, turn, &w)))
        return false;
    if (output->ttl)
        *output->ttl = (int32_t)record->ttl;
    return true;
}
