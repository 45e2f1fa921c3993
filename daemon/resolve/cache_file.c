#include "daemon/resolve/cache_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/hash/siphash.h"

#define MAGIC "docd cache"
#define AGE_MAX_S UINT64_C(100000000) /* past any ServeStale= */

enum { MAGIC_LEN = sizeof MAGIC - 1, VERSION = 1, CHECKSUM_LEN = 8, HEADER_MAX = 2048 };
enum { FLAG_DO = 1, FLAG_CD = 2 };

static void write_u64(struct doc_writer *w, uint64_t value)
{
    doc_writer_u32(w, (uint32_t)(value >> 32));
    doc_writer_u32(w, (uint32_t)value);
}

static uint64_t read_u64(struct doc_reader *r)
{
    uint64_t high = doc_reader_u32(r);

    return high << 32 | doc_reader_u32(r);
}

static void read_bytes(struct doc_reader *r, void *out, size_t cap, size_t len)
{
    const uint8_t *bytes = doc_reader_take(r, len);

    if (bytes && len <= cap)
        memcpy(out, bytes, len);
    else
        r->failed = true;
}

static uint64_t checksum(const uint8_t *bytes, size_t len)
{
    return doc_siphash((const uint8_t[DOC_SIPHASH_KEY_LEN]){ 0 }, bytes, len);
}

struct writing {
    struct doc_writer w;
    uint64_t now_ms;
};

static void write_entry(void *user, const struct cache_entry *entry)
{
    struct writing *writing = user;
    struct doc_writer *w = &writing->w;
    const struct cache_item *item = &entry->item;

    write_u64(w, writing->now_ms - entry->stored_ms);
    doc_writer_u32(w, item->ttl_s);
    doc_writer_u8(w, item->origin);
    doc_writer_u8(w, (entry->dnssec_ok ? FLAG_DO : 0) | (entry->checking_disabled ? FLAG_CD : 0));
    doc_writer_u16(w, item->ede_code);
    doc_writer_u8(w, item->etag.len);
    doc_writer_bytes(w, item->etag.bytes, item->etag.len);
    doc_writer_u16(w, (uint16_t)item->len);
    doc_writer_bytes(w, item->message, item->len);
}

uint8_t *cache_file_write(const struct cache *cache, const struct cache_file_context *now,
                          size_t *len)
{
    /* In memory two answers may share one question. */
    size_t cap = HEADER_MAX + 2 * MIN(cache->bytes, CACHE_FILE_MEMORY_MAX);
    struct writing writing = { { .buf = malloc(cap), .cap = cap }, now->uptime_ms };
    struct doc_writer *w = &writing.w;

    if (!w->buf)
        return NULL;
    doc_writer_bytes(w, MAGIC, MAGIC_LEN);
    doc_writer_u16(w, VERSION);
    doc_writer_bytes(w, now->boot_id, sizeof now->boot_id);
    write_u64(w, now->uptime_ms);
    write_u64(w, now->date_s);
    doc_writer_u8(w, now->server_count);
    doc_writer_bytes(w, now->server_ids, now->server_count * sizeof now->server_ids[0]);
    cache_each_recent(cache, CACHE_FILE_MEMORY_MAX, write_entry, &writing);
    write_u64(w, checksum(w->buf, w->len));
    *len = w->len;
    return w->buf;
}

static void read_context(struct doc_reader *r, struct cache_file_context *then)
{
    read_bytes(r, then->boot_id, sizeof then->boot_id, sizeof then->boot_id);
    then->uptime_ms = read_u64(r);
    then->date_s = read_u64(r);
    then->server_count = doc_reader_u8(r);
    read_bytes(r, then->server_ids, sizeof then->server_ids,
               then->server_count * sizeof then->server_ids[0]);
}

/*
 * The time of the writing, on today's clock. No date can be trusted at a boot, since setting it
 * needs DNS. So a file of an earlier boot lies before time 0, and a date only makes it older.
 */
static uint64_t written_ms(const struct cache_file_context *then,
                           const struct cache_file_context *now)
{
    uint64_t passed_s = now->date_s > then->date_s ? MIN(now->date_s - then->date_s, AGE_MAX_S) : 0;

    if (memcmp(then->boot_id, now->boot_id, sizeof now->boot_id) == 0 &&
        then->uptime_ms <= now->uptime_ms)
        return then->uptime_ms;
    return now->uptime_ms - MAX(passed_s * 1000, now->uptime_ms + 1);
}

static server_set find_server(const struct cache_file_context *now, const uint8_t *id)
{
    server_set servers = 0;

    for (size_t i = 0; i < now->server_count; i++)
        if (memcmp(now->server_ids[i], id, CACHE_FILE_ID_LEN) == 0)
            servers |= server_bit(i);
    return servers;
}

/* The cache stores a message without its question, and puts the key's in its place. */
static bool read_key(struct cache_key *key, const struct cache_item *item, uint8_t flags)
{
    struct doc_dns_question question;

    if (doc_dns_validate(item->message, item->len) != DOC_OK || doc_load_u16(item->message) != 0 ||
        !doc_dns_get_question(item->message, item->len, &question))
        return false;
    cache_key_init(key, &question, flags & FLAG_DO, flags & FLAG_CD);

    size_t name_len = doc_dns_name_len(question.name);

    return DOC_DNS_HEADER_LEN + name_len <= item->len &&
           memcmp(item->message + DOC_DNS_HEADER_LEN, key->question.name, name_len) == 0;
}

static bool read_entry(struct doc_reader *r, const struct cache_file_context *then,
                       const struct cache_file_context *now, struct saved_answer *out)
{
    struct cache_item *item = &out->item;
    uint64_t age_ms = read_u64(r);

    item->ttl_s = doc_reader_u32(r);

    uint8_t origin = doc_reader_u8(r);
    uint8_t flags = doc_reader_u8(r);

    item->ede_code = doc_reader_u16(r);
    item->etag.len = doc_reader_u8(r);
    read_bytes(r, item->etag.bytes, sizeof item->etag.bytes, item->etag.len);
    item->len = doc_reader_u16(r);
    item->message = doc_reader_take(r, item->len);
    if (r->failed || origin >= then->server_count)
        return false;
    out->stored_ms = written_ms(then, now) - MIN(age_ms, AGE_MAX_S * 1000);
    out->servers = find_server(now, then->server_ids[origin]);
    return read_key(&out->key, item, flags);
}

bool cache_file_read(const uint8_t *bytes, size_t len, const struct cache_file_context *now,
                     void (*visit)(void *user, struct saved_answer *answer), void *user,
                     struct error *error)
{
    struct doc_reader r = { .buf = bytes, .len = len > CHECKSUM_LEN ? len - CHECKSUM_LEN : 0 };
    struct doc_reader end = { .buf = bytes, .len = len, .pos = r.len };
    const uint8_t *magic = doc_reader_take(&r, MAGIC_LEN);
    uint16_t version = doc_reader_u16(&r);
    struct cache_file_context then = { 0 };
    struct saved_answer answer = { 0 };

    if (r.failed || memcmp(magic, MAGIC, MAGIC_LEN) != 0)
        return fail(error, "it is damaged");
    if (version != VERSION)
        return fail(error, "it is damaged, or from a newer version of docd");
    read_context(&r, &then);
    if (r.failed || read_u64(&end) != checksum(bytes, r.len))
        return fail(error, "it is damaged");
    while (r.pos < r.len) {
        if (!read_entry(&r, &then, now, &answer))
            return fail(error, "it is damaged");
        visit(user, &answer);
    }
    return true;
}
