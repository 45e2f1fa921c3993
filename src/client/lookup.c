/* The life of a lookup, from its name to its answer. */
#include "src/client/edhoc.h"
#include "src/client/state.h"

struct doc_client_state *doc_client_enter(struct doc_client *client, uint64_t now_ms)
{
    struct doc_client_state *c = (struct doc_client_state *)client;

    if ((DOC_WITH_CACHE || DOC_WITH_EDHOC) && now_ms < c->now_ms)
        c->wraps++;
    /* After a sleep this long, a lookup's times would look as if they lay ahead. */
    if (now_ms > c->now_ms + INT32_MAX)
        for (struct doc_lookup_state *l = c->lookups; l; l = l->next)
            l->end_ms = (uint32_t)now_ms;
    c->now_ms = now_ms;
    return c;
}

/* The link that points to l, or the last one if l is not running. */
static struct doc_lookup_state **link_to(struct doc_client_state *c,
                                         const struct doc_lookup_state *l)
{
    struct doc_lookup_state **link = &c->lookups;

    while (*link && *link != l)
        link = &(*link)->next;
    return link;
}

void doc_lookup_end(struct doc_client_state *c, struct doc_lookup_state *l, enum doc_status status)
{
    struct doc_lookup_state **link = link_to(c, l);

    if (*link) {
        *link = l->next;
        l->status = (uint8_t)status;
        if (DOC_USES_EDHOC(c))
            doc_client_edhoc_leave(c, l);
    }
}

void doc_lookup_cancel(struct doc_client *client, struct doc_lookup *lookup)
{
    doc_lookup_end((struct doc_client_state *)client, (struct doc_lookup_state *)lookup,
                   DOC_CANCELLED);
}

/* x is zeroed. */
static void begin_exchange(struct doc_client_state *c, struct doc_exchange *x,
                           const struct doc_payload *query, uint8_t *body, size_t body_cap)
{
    x->endpoint = &c->endpoint;
    x->request = query->data;
    x->request_len = query->len;
    x->request_format = query->content_format;
    x->request_tag = c->next_tag++;
    x->body = body;
    x->body_cap = body_cap;
}

static struct doc_payload query_of(const struct doc_exchange *x)
{
    return (struct doc_payload){ x->request, x->request_len, x->request_format };
}

static enum doc_status read_answer(const struct doc_exchange *x, struct doc_answer *answer)
{
    struct doc_payload query = query_of(x);
    struct doc_payload response = { x->body, x->body_len, x->body_format };

    return doc_answer_parse(answer, &query, &response, x->max_age);
}

static void forget_cached(struct doc_client_state *c, struct doc_exchange *x)
{
    struct doc_payload query = query_of(x);
    uint16_t block2_size = x->block2_size;
    uint8_t *body = x->body;
    size_t body_cap = x->body_cap;

    doc_zero(x, sizeof *x);
    begin_exchange(c, x, &query, body, body_cap);
    x->block2_size = block2_size;
}

/* A failure is never reused. That is judged here because receiving has the deeper stack. */
static enum doc_status consult_cache(struct doc_client_state *c, struct doc_exchange *x)
{
    enum doc_status status = doc_client_cache_get(&c->cache, x, doc_client_uptime_ms(c));
    struct doc_answer answer;

    if (status != DOC_OK)
        return status;
    status = read_answer(x, &answer);
    if (status == DOC_OK || status == DOC_NO_NAME || status == DOC_NO_DATA)
        return DOC_OK;
    forget_cached(c, x);
    return DOC_AGAIN;
}

enum doc_status doc_lookup_begin(struct doc_client_state *c, struct doc_lookup *lookup,
                                 enum doc_status written, const struct doc_payload *query,
                                 void *buf, size_t cap)
{
    struct doc_lookup_state *l = doc_zero(lookup, sizeof *lookup);

    l->status = (uint8_t)written;
    if (written != DOC_OK)
        return written;
    begin_exchange(c, &l->exchange, query, (uint8_t *)buf + query->len, cap - query->len);
    l->due_ms = (uint32_t)c->now_ms;
    l->end_ms = l->due_ms + c->timeout_ms;
    l->last_error = DOC_TIMEOUT;
    l->status = (uint8_t)(DOC_WITH_CACHE ? consult_cache(c, &l->exchange) : DOC_AGAIN);
    if (l->status == DOC_AGAIN)
        *link_to(c, NULL) = l;
    return DOC_OK;
}

enum doc_status doc_lookup_start(struct doc_client *client, struct doc_lookup *lookup,
                                 uint64_t now_ms, const char *name, uint16_t type, void *buf,
                                 size_t cap)
{
    struct doc_client_state *c = doc_client_enter(client, now_ms);
    struct doc_payload query;

    doc_lookup_cancel(client, lookup);
    enum doc_status status =
        c->ready ? doc_query_write(&query, name, type, c->cbor, buf, cap) : DOC_INVALID;

    return doc_lookup_begin(c, lookup, status, &query, buf, cap);
}

enum doc_status doc_lookup_result(const struct doc_lookup *lookup, struct doc_answer *answer)
{
    const struct doc_lookup_state *l = (const struct doc_lookup_state *)lookup;

    doc_zero(answer, sizeof *answer);
    return l->status == DOC_OK ? read_answer(&l->exchange, answer) : l->status;
}

static enum doc_status update_cache(struct doc_client_state *c, struct doc_exchange *x)
{
    enum doc_status status = DOC_OK;

    if (x->code == DOC_COAP_VALID)
        status = doc_client_cache_revive(&c->cache, x);
    if (status == DOC_AGAIN)
        forget_cached(c, x);
    else if (status == DOC_OK)
        doc_client_cache_put(&c->cache, x, doc_client_uptime_ms(c));
    return status;
}

void doc_lookup_advance(struct doc_client_state *c, struct doc_lookup_state *l,
                        enum doc_status status)
{
    if (DOC_WITH_CACHE && c->cache.bytes && status == DOC_OK)
        status = update_cache(c, &l->exchange);
    if (status != DOC_AGAIN) {
        doc_lookup_end(c, l, status);
        return;
    }
    l->phase = DOC_REQUEST_UNWRITTEN;
    l->last_error = DOC_TIMEOUT;
    doc_lookup_wait(c, l, 0);
}
