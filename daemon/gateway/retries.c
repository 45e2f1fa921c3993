#include "daemon/gateway/retries.h"

#include "daemon/base/counters.h"
#include "daemon/base/loop.h"

/* Equal requests that come closer together than this are separate ones: nobody retries so soon. */
enum { RETRY_GAP_MIN_MS = 40 };

/* What a 5.03 takes of the bytes that one request lets us send to an unverified address. */
enum { NOTICE_REQUEST_BYTES = 12 };

/* Equal for the calls of one client that would get the same response. */
static uint64_t key_of(const struct call *call)
{
    const struct doc_selection *s = &call->selection;
    const uint64_t parts[] = {
        call->client.id,         call->transfer.operation,
        call->transfer.question, call->observe,
        s->wants_size,           s->block2.number,
        s->block2.szx,           hash_bytes(s->etags, s->etag_count * sizeof s->etags[0]),
    };

    return hash_bytes(parts, sizeof parts) | 1;
}

/* Walks the pending calls with one key, starting from NULL. */
static struct call *next_with(const struct gateway *gateway, uint64_t key,
                              const struct call *previous)
{
    struct table_node *node =
        previous ? table_next(&previous->retry.node) : table_first(&gateway->pending, key);

    while (node && CONTAINER_OF(node, struct call, retry.node)->retry.key != key)
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct call, retry.node) : NULL;
}

static bool is_confirmable(const struct call *call)
{
    return call->client.header.type == DOC_COAP_CON;
}

/* A NAT may have given the device another address since its first try. */
static void follow(struct call *held, const struct call *retry)
{
    /* A separate response is repeated, which an unverified address must be spared. */
    if (peer_id(&held->client.peer) == peer_id(&retry->client.peer) ||
        (is_confirmable(held) && !retry->verified))
        return;
    held->client.peer = retry->client.peer;
    held->verified = retry->verified;
    held->request_len = retry->request_len - NOTICE_REQUEST_BYTES;
    exchange_redirect(held->exchange, &retry->client.peer);
}

static bool absorb_declared(struct call *retry, uint64_t key)
{
    struct call *first = NULL;

    for (struct call *c = NULL; (c = next_with(retry->gateway, key, c));)
        if (!first || c->retry.heard_ms < first->retry.heard_ms)
            first = c;
    if (!first)
        return false;
    if (first->rate_hold.verdict == RATE_STALL) {
        call_refuse_for_rate(retry, &first->rate_hold);
        call_finish(first, NULL, 0);
    } else {
        follow(first, retry);
        call_tell_to_wait(retry, DOC_COAP_UNAVAILABLE, rate_hold_wait_s(&first->rate_hold));
    }
    return true;
}

/* A confirmable request is repeated as it is, and a proxy's requests are those of many clients. */
static bool may_be_undeclared_retry(const struct call *call)
{
    return !is_confirmable(call) && !call->retry.is_proxied;
}

/*
 * Two equal requests may be those of two programs that never retry, so both are answered. A third
 * in a row shows a client that retries, and will again if its answer goes to another token.
 */
static bool absorb_undeclared(struct call *retry, uint64_t key)
{
    struct call *first = NULL, *second = NULL;
    uint64_t now = now_ms();

    if (!may_be_undeclared_retry(retry))
        return false;
    for (struct call *c = NULL; (c = next_with(retry->gateway, key, c));) {
        if (!may_be_undeclared_retry(c) || now - c->retry.heard_ms < RETRY_GAP_MIN_MS)
            continue;
        if (!first || c->retry.heard_ms < first->retry.heard_ms) {
            second = first;
            first = c;
        } else {
            second = c;
        }
    }
    if (!first)
        return false;
    if (!first->retry.is_repeated) {
        if (!second || second->retry.heard_ms - first->retry.heard_ms < RETRY_GAP_MIN_MS)
            return false;
        rate_limit_refund(&second->rate_hold);
        call_finish(second, NULL, 0);
    }
    first->retry.is_repeated = true;
    first->retry.heard_ms = now;
    call_take_over(first, retry);
    return true;
}

bool retries_absorb(struct call *call)
{
    uint64_t key = key_of(call);

    if (call->retry.is_declared ? absorb_declared(call, key) : absorb_undeclared(call, key)) {
        counter_add(COUNT_RETRIES, 1);
        return true;
    }
    call->retry.heard_ms = now_ms();
    /* Without memory for this, its retries count as lookups of their own. */
    if (table_insert(&call->gateway->pending, &call->retry.node, key))
        call->retry.key = key;
    return false;
}

void retries_forget(struct call *call)
{
    if (call->retry.key)
        table_remove(&call->gateway->pending, &call->retry.node);
    call->retry.key = 0;
}
