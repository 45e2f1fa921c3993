#include "src/client/cache.h"

/* An answer lives at most 49 days, so that its milliseconds need no 64-bit division. */
#define MS_PER_S UINT32_C(1000)
#define MAX_AGE_MAX_S (UINT32_MAX / MS_PER_S)

/* Followed by the query and the body. It is copied in and out, because it may be unaligned. */
struct head {
    uint64_t expires_ms;
    size_t request_len, body_len;
    uint16_t body_format;
    struct doc_etag etag;
};

/* Returns the size of the whole entry. */
static size_t read_head(const uint8_t *entry, struct head *head)
{
    doc_copy(head, entry, sizeof *head);
    return sizeof *head + head->request_len + head->body_len;
}

static uint8_t *find(const struct doc_client_cache *cache, const struct doc_exchange *x,
                     struct head *head)
{
    for (size_t pos = 0; pos < cache->len;) {
        uint8_t *entry = cache->bytes + pos;

        pos += read_head(entry, head);
        if (head->request_len == x->request_len &&
            doc_equal(entry + sizeof *head, x->request, x->request_len))
            return entry;
    }
    return NULL;
}

static enum doc_status copy_body(const uint8_t *entry, const struct head *head,
                                 struct doc_exchange *x)
{
    if (head->body_len > x->body_cap)
        return DOC_NO_SPACE;
    doc_copy(x->body, entry + sizeof *head + head->request_len, head->body_len);
    x->body_len = head->body_len;
    x->body_format = head->body_format;
    x->etag = head->etag;
    return DOC_OK;
}

enum doc_status doc_client_cache_get(const struct doc_client_cache *cache, struct doc_exchange *x,
                                     uint64_t now_ms)
{
    struct head head;
    const uint8_t *entry = find(cache, x, &head);

    if (!entry)
        return DOC_AGAIN;
    if (now_ms >= head.expires_ms) {
        x->cached = head.etag;
        return DOC_AGAIN;
    }
    x->max_age = (uint32_t)(head.expires_ms - now_ms) / MS_PER_S;
    return copy_body(entry, &head, x);
}

enum doc_status doc_client_cache_revive(const struct doc_client_cache *cache,
                                        struct doc_exchange *x)
{
    struct head head;
    const uint8_t *entry = find(cache, x, &head);

    if (!entry || head.etag.len != x->cached.len ||
        !doc_equal(head.etag.bytes, x->cached.bytes, head.etag.len))
        return DOC_AGAIN;
    return copy_body(entry, &head, x);
}

static void drop(struct doc_client_cache *cache, const struct doc_exchange *x)
{
    struct head head;
    uint8_t *entry = find(cache, x, &head);

    if (entry) {
        size_t size = read_head(entry, &head);

        cache->len -= size;
        doc_copy(entry, entry + size, cache->len - (size_t)(entry - cache->bytes));
    }
}

/* Frees `size` bytes at the front. */
static void make_room(struct doc_client_cache *cache, size_t size)
{
    struct head head;
    size_t kept = 0;

    while (kept < cache->len) {
        size_t end = kept + read_head(cache->bytes + kept, &head);

        if (end > cache->cap - size)
            break;
        kept = end;
    }
    doc_copy(cache->bytes + size, cache->bytes, kept);
    cache->len = size + kept;
}

void doc_client_cache_put(struct doc_client_cache *cache, const struct doc_exchange *x,
                          uint64_t now_ms)
{
    uint32_t life_ms = (x->max_age < MAX_AGE_MAX_S ? x->max_age : MAX_AGE_MAX_S) * MS_PER_S;
    struct head head = { now_ms + life_ms, x->request_len, x->body_len, x->body_format, x->etag };
    size_t data_len = x->request_len + x->body_len;

    drop(cache, x);
    if (cache->cap < sizeof head || data_len > cache->cap - sizeof head ||
        (life_ms == 0 && x->etag.len == 0))
        return;
    make_room(cache, sizeof head + data_len);
    doc_copy(cache->bytes, &head, sizeof head);
    doc_copy(cache->bytes + sizeof head, x->request, x->request_len);
    doc_copy(cache->bytes + sizeof head + x->request_len, x->body, x->body_len);
}
