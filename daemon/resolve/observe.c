#include "daemon/resolve/observe.h"

#include <stdlib.h>

#include "daemon/base/log.h"

enum {
    /* A gateway's resolver renews an answer only once it has expired, and is polled each second. */
    NEWS_GRACE_MS = 3000,
    RETRY_MIN_MS = 1000,
    RETRY_MAX_MS = 5 * 60 * 1000,
};

struct observer {
    struct resolver *resolver;
    struct server *server;
    struct cache_key key;
    struct upstream_request *request;
    struct timer timer;
    uint64_t asked_ms; /* NEVER once that request has had a reply */
    uint64_t retry_ms;
    bool is_updating; /* the open request registers again only to name a new ETag */
    uint64_t digest;  /* of the last answer, or 0 */
};

struct observers {
    size_t count;
    struct observer items[];
};

/* Equal for answers that differ only in their TTLs and in the order of their records. */
static uint64_t digest_of(const uint8_t *msg, size_t len)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, msg, len);

    uint64_t digest = parser.flags;

    while (doc_dns_parse_next(&parser, &record) && record.section == DOC_DNS_ANSWER)
        digest += hash_bytes(msg + record.rdata_pos, record.rdata_len);
    return digest;
}

static void observer_stop(struct observer *observer)
{
    if (observer->request)
        upstream_cancel(observer->request);
    observer->request = NULL;
    observer->asked_ms = NEVER;
}

static void retry_later(struct observer *observer)
{
    timer_after(&observer->timer, observer->retry_ms);
    observer->retry_ms =
        2 * observer->retry_ms < RETRY_MAX_MS ? 2 * observer->retry_ms : RETRY_MAX_MS;
}

static void take_answer(struct observer *observer, const struct clean_answer *clean,
                        const struct upstream_reply *reply)
{
    struct resolver *resolver = observer->resolver;
    const struct cache_entry *entry = cache_find(&resolver->cache, &observer->key);
    uint64_t before = entry ? digest_of(entry->item.message, entry->item.len) : observer->digest;

    observer->digest = digest_of(clean->message, clean->len);
    counter_add(COUNT_REVALIDATIONS, reply->revalidated);
    resolver_store(resolver, &observer->key, clean, observer->server->index, reply->etag);
    if (before != 0 && before != observer->digest)
        resolver_invalidate(resolver);
}

static void on_reply(void *user, const struct upstream_reply *reply)
{
    struct observer *observer = user;
    struct raw_answer raw = { reply->message, reply->len, .trusted = observer->server->is_trusted };
    struct clean_answer clean = { .verdict = VERDICT_UNUSABLE };
    /* The server dropped a registration that had held, so changes would go unseen until expiry. */
    bool was_dropped = !reply->more && observer->asked_ms == NEVER;
    /* A notification can only confirm an ETag of the registration (RFC 7641 section 3.3.2). */
    bool has_new_etag =
        reply->more && reply->etag.len > 0 && !reply->revalidated && !observer->is_updating;

    observer->is_updating = false;
    observer->asked_ms = NEVER;
    if (!reply->more)
        observer->request = NULL;
    server_note_reply(observer->server, reply);
    costs_add(&observer->resolver->costs, observer->key.question.name, reply->bytes);
    if (reply->message)
        clean_answer(&clean, &observer->key, &raw);
    if (clean.verdict == VERDICT_COMPLETE)
        take_answer(observer, &clean, reply);
    if (clean.verdict != VERDICT_COMPLETE || clean.ttl_s == 0 || was_dropped) {
        retry_later(observer);
        return;
    }
    uint64_t grace_ms = reply->more ? NEWS_GRACE_MS + observer->server->upstream->rtt_ms : 0;

    observer->retry_ms = RETRY_MIN_MS;
    observer->is_updating = has_new_etag;
    timer_after(&observer->timer, has_new_etag ? 0 : (uint64_t)clean.ttl_s * 1000 + grace_ms);
}

static void on_timer(void *user)
{
    struct observer *observer = user;
    struct resolver *resolver = observer->resolver;
    struct upstream_query query = { .observe = true, .on_reply = on_reply, .user = observer };
    uint64_t unanswered_since_ms = observer->asked_ms;
    struct error error;

    observer_stop(observer);
    if (unanswered_since_ms != NEVER)
        server_note_silence(observer->server, unanswered_since_ms);
    else
        observer->request = server_ask(observer->server, &observer->key,
                                       cache_find(&resolver->cache, &observer->key), query, &error);
    if (!observer->request) {
        retry_later(observer);
        return;
    }
    observer->asked_ms = now_ms();
    timer_after(&observer->timer, resolver_settings(resolver)->timeout_ms);
}

static bool observe(struct observers *observers, struct resolver *resolver, struct server *server,
                    const uint8_t *name, uint16_t type)
{
    struct observer *observer = &observers->items[observers->count++];
    struct doc_dns_question question = { .type = type, .rclass = DOC_DNS_CLASS_IN };

    *observer = (struct observer){ resolver, server, .asked_ms = NEVER };
    doc_dns_get_name(name, doc_dns_name_len(name), 0, question.name);
    cache_key_init(&observer->key, &question, false, false);
    return timer_init(&observer->timer, on_timer, observer);
}

static bool observe_at(struct observers *observers, struct resolver *resolver,
                       const struct routes *routes, struct server *server)
{
    const struct resolver_config *settings = &routes->config->resolver;
    const struct names *names = &server->config->observe;

    for (size_t i = 0; i < names->count; i++) {
        const uint8_t *name = names->items[i];
        char text[DOC_DNS_NAME_TEXT_MAX];

        if (!(routes_find(routes, name).servers & server_bit(server->index))) {
            doc_dns_name_to_text(text, name);
            log_line(LOG_WARNING, "Observe=%s is ignored: that name does not go to %s", text,
                     server->upstream->config->uri.text);
            continue;
        }
        if ((settings->ipv4 && !observe(observers, resolver, server, name, DOC_DNS_A)) ||
            (settings->ipv6 && !observe(observers, resolver, server, name, DOC_DNS_AAAA)))
            return false;
    }
    return true;
}

struct observers *observers_new(struct resolver *resolver, struct routes *routes)
{
    size_t most = 0;

    for (size_t i = 0; i < routes->count; i++)
        most += 2 * routes->config->upstreams[i].observe.count;

    struct observers *observers = calloc(1, sizeof *observers + most * sizeof observers->items[0]);

    for (size_t i = 0; observers && i < routes->count; i++) {
        if (!observe_at(observers, resolver, routes, &routes->servers[i])) {
            observers_free(observers);
            return NULL;
        }
    }
    if (observers)
        observers_renew(observers);
    return observers;
}

void observers_free(struct observers *observers)
{
    for (size_t i = 0; observers && i < observers->count; i++) {
        observer_stop(&observers->items[i]);
        timer_fini(&observers->items[i].timer);
    }
    free(observers);
}

struct observers *observers_replace(struct observers *old, struct observers *fresh)
{
    bool is_same = old && old->count == fresh->count;

    for (size_t i = 0; is_same && i < old->count; i++)
        is_same = old->items[i].server->upstream == fresh->items[i].server->upstream &&
                  cache_key_equal(&old->items[i].key, &fresh->items[i].key);
    for (size_t i = 0; is_same && i < old->count; i++)
        old->items[i].server = fresh->items[i].server;
    observers_free(is_same ? fresh : old);
    return is_same ? old : fresh;
}

void observers_renew(struct observers *observers)
{
    for (size_t i = 0; i < observers->count; i++) {
        observer_stop(&observers->items[i]);
        observers->items[i].retry_ms = RETRY_MIN_MS;
        timer_after(&observers->items[i].timer, 0);
    }
}
