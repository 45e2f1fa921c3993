/* The life of a lookup, from its name to its answer. */
#include <string.h>

#include "src/client/edhoc.h"
#include "src/client/state.h"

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
        l->status = status;
        if (DOC_USES_EDHOC(c))
            doc_client_edhoc_leave(c, l);
    }
}

void doc_lookup_cancel(struct doc_client *client, struct doc_lookup *lookup)
{
    doc_lookup_end((struct doc_client_state *)client, (struct doc_lookup_state *)lookup,
                   DOC_CANCELLED);
}

static void begin_exchange(struct doc_client_state *c, struct doc_exchange *x,
                           const struct doc_payload *query, uint8_t *body, size_t body_cap)
{
    memset(x, 0, sizeof *x);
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

    begin_exchange(c, x, &query, x->body, x->body_cap);
}

/* A failure is never reused. That is judged here because receiving has the deeper stack. */
static enum doc_status consult_cache(struct doc_client_state *c, struct doc_exchange *x,
                                     uint64_t now_ms)
{
    enum doc_status status = doc_client_cache_get(&c->cache, x, now_ms);
    struct doc_answer answer;

    if (status != DOC_OK)
        return status;
    status = read_answer(x, &answer);
    if (status == DOC_OK || status == DOC_NO_NAME || status == DOC_NO_DATA)
        return DOC_OK;
    forget_cached(c, x);
    return DOC_AGAIN;
}

enum doc_status doc_lookup_start(struct doc_client *client, struct doc_lookup *lookup,
                                 uint64_t now_ms, const char *name, uint16_t type, void *buf,
                                 size_t cap)
{
    struct doc_client_state *c = (struct doc_client_state *)client;
    struct doc_payload query;

    doc_lookup_cancel(client, lookup);
    struct doc_lookup_state *l = memset(lookup, 0, sizeof *lookup);
    l->status = c->ready ? doc_query_write(&query, name, type, c->cbor, buf, cap) : DOC_INVALID;
    if (l->status != DOC_OK)
        return l->status;

    begin_exchange(c, &l->exchange, &query, (uint8_t *)buf + query.len, cap - query.len);
    l->end_ms = now_ms + c->timeout_ms;
    l->last_error = DOC_TIMEOUT;
    l->status = DOC_WITH_CACHE ? consult_cache(c, &l->exchange, now_ms) : DOC_AGAIN;
    if (l->status == DOC_AGAIN)
        *link_to(c, NULL) = l;
    return DOC_OK;
}

enum doc_status doc_lookup_result(const struct doc_lookup *lookup, struct doc_answer *answer)
{
    const struct doc_lookup_state *l = (const struct doc_lookup_state *)lookup;

    memset(answer, 0, sizeof *answer);
    return l->status == DOC_OK ? read_answer(&l->exchange, answer) : l->status;
}

static enum doc_status update_cache(struct doc_client_state *c, struct doc_exchange *x,
                                    uint64_t now_ms)
{
    enum doc_status status = DOC_OK;

    if (x->code == DOC_COAP_VALID)
        status = doc_client_cache_revive(&c->cache, x);
    if (status == DOC_AGAIN)
        forget_cached(c, x);
    else if (status == DOC_OK)
        doc_client_cache_put(&c->cache, x, now_ms);
    return status;
}

void doc_lookup_advance(struct doc_client_state *c, struct doc_lookup_state *l,
                        enum doc_status status, uint64_t now_ms)
{
    if (DOC_WITH_CACHE && c->cache.bytes && status == DOC_OK)
        status = update_cache(c, &l->exchange, now_ms);
    if (status != DOC_AGAIN) {
        doc_lookup_end(c, l, status);
        return;
    }
    l->phase = DOC_REQUEST_UNWRITTEN;
    l->last_error = DOC_TIMEOUT;
    l->due_ms = 0;
}
