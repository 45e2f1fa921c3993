#include "daemon/gateway/observers.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/gateway/access.h"
#include "daemon/net/dtls_server.h"

enum {
    LEAD_MS = 2000,              /* how long before its Max-Age runs out an answer is refreshed */
    POLL_MIN_MS = 1000,          /* also the precision of a TTL */
    POLL_IDLE_MS = 5000,         /* for failures and answers with TTL 0 */
    SILENCE_MAX_MS = 600 * 1000, /* after which even those are sent, to see if anyone listens */
    SEQUENCE_RETRY_MS = 100,
};
#define POLL_MAX_MS UINT64_C(86400000) /* RFC 7641 section 4.5 */

struct observer {
    LIST_ENTRY(observer) link;
    struct gateway *gateway;
    struct client client;
    struct question question;
    struct doc_selection selection;
    struct transfer_key transfer;

    uint8_t etag[DOC_ETAG_LEN]; /* of what the client holds */
    uint64_t notified_ms, expires_ms;
    bool uncacheable; /* the latest answer had Max-Age 0 */

    struct timer timer;
    struct client_lookup lookup;
    struct confirmation *confirmation;
};

static void observer_free(struct observer *observer)
{
    client_lookup_cancel(&observer->lookup);
    confirmation_cancel(&observer->confirmation);
    timer_fini(&observer->timer);
    device_unref(observer->client.device);
    LIST_REMOVE(observer, link);
    free(observer);
}

static void schedule(struct observer *observer)
{
    uint64_t now = now_ms();
    uint64_t wait_ms = observer->uncacheable ? POLL_IDLE_MS : POLL_MIN_MS;

    if (observer->expires_ms > now + wait_ms + LEAD_MS)
        wait_ms = observer->expires_ms - LEAD_MS - now;
    timer_after(&observer->timer, wait_ms < POLL_MAX_MS ? wait_ms : POLL_MAX_MS);
}

static void note_sent(struct observer *observer, const struct doc_representation *content,
                      struct doc_response *response)
{
    /* 2.03 is for a registration's ETags (RFC 7641 section 4.3.2), while the client holds one. */
    if (response->code != DOC_COAP_VALID)
        observer->selection.etag_count = 0;
    memcpy(observer->etag, content->etag, DOC_ETAG_LEN);
    observer->notified_ms = now_ms();
    observer->expires_ms = observer->notified_ms + content->max_age * UINT64_C(1000);
    observer->uncacheable = content->max_age == 0;
    response->has_observe = true;
    response->observe = ++observer->gateway->notifications;
}

static void on_confirmed(void *user, bool acknowledged)
{
    if (acknowledged)
        schedule(user);
    else
        observer_free(user);
}

static void notify(struct observer *observer, const struct doc_representation *content,
                   const struct doc_oscore_field *piv)
{
    struct gateway *gateway = observer->gateway;
    struct doc_response response = doc_response_select(&observer->selection, content);
    uint8_t out[MESSAGE_MAX];

    note_sent(observer, content, &response);
    if (response.block2.more)
        transfers_begin_download(transfers_of(gateway, &observer->client), &observer->transfer,
                                 content, &response.block2);

    size_t len = client_write(&observer->client, &response, piv, out);

    account_note_response(observer->client.account, len);
    if (len > 0)
        confirmation_start(gateway->messages, &observer->client.peer, out, len, on_confirmed,
                           observer, &observer->confirmation);
    if (!observer->confirmation)
        schedule(observer);
}

static bool is_news(const struct observer *observer, const struct answer *answer,
                    const struct doc_representation *content)
{
    uint64_t now = now_ms();
    bool failed = (doc_load_u16(answer->message + 2) & DOC_DNS_RCODE_MASK) == DOC_DNS_SERVFAIL;
    bool changed = memcmp(observer->etag, content->etag, DOC_ETAG_LEN) != 0;
    bool lasts_longer = content->max_age > 0 && now + content->max_age * UINT64_C(1000) >
                                                    observer->expires_ms + POLL_MIN_MS;

    return now - observer->notified_ms >= SILENCE_MAX_MS || (!failed && (changed || lasts_longer));
}

static void on_answer(void *user, const struct answer *answer)
{
    struct observer *observer = user;
    const struct listen_config *config = observer->gateway->listener.config;
    struct doc_representation content = question_represent(
        &observer->question, answer, &observer->lookup, config->ttl_mode, TTLS_LEVEL);
    struct doc_oscore_field piv = { 0 };
    enum sequence_result result = SEQUENCE_OK;

    if (!is_news(observer, answer, &content)) {
        /* A caching upstream counts down to 0 once, and then has a new answer at once. */
        observer->uncacheable = content.max_age == 0 && now_ms() > observer->expires_ms + LEAD_MS;
        schedule(observer);
        return;
    }
    if (observer->client.device)
        result = device_next_piv(observer->client.device, &config->owner->resolver.state, &piv);
    if (result == SEQUENCE_OK)
        notify(observer, &content, &piv);
    else if (result == SEQUENCE_WAIT)
        timer_after(&observer->timer, SEQUENCE_RETRY_MS);
    else
        observer_free(observer);
}

static bool has_lost_session(const struct observer *observer)
{
    const struct peer *peer = &observer->client.peer;

    return observer->gateway->dtls &&
           !dtls_server_has_session(observer->gateway->dtls, &peer->udp.remote, peer->session);
}

static void poll_resolver(void *user)
{
    struct observer *observer = user;
    struct query query = question_to_query(&observer->question, observer->client.id);

    if (has_lost_session(observer)) {
        observer_free(observer);
        return;
    }
    query.listener = &observer->gateway->listener.config;
    query.refresh = true;
    query.device = account_name(observer->client.account);
    query.on_answer = on_answer;
    query.user = observer;
    question_ask(&observer->question, observer->gateway, &observer->client, &query,
                 &observer->lookup);
}

/*
 * A client that retries or has moved registers under a new token, so the question counts too. Under
 * OSCORE the token does not, since it is not protected (RFC 8613 section 4.1.3.5).
 */
static bool is_replaced_by(const struct observer *observer, const struct call *call)
{
    const struct doc_coap_header *old = &observer->client.header;
    const struct doc_coap_header *header = &call->client.header;

    if (observer->client.id != call->client.id)
        return false;
    return observer->transfer.question == call->transfer.question ||
           (!call->client.device && old->token_len == header->token_len &&
            memcmp(old->token, header->token, old->token_len) == 0);
}

void observers_remove(const struct call *call)
{
    struct observer *next;

    for (struct observer *o = LIST_FIRST(&call->gateway->observers); o; o = next) {
        next = LIST_NEXT(o, link);
        if (is_replaced_by(o, call))
            observer_free(o);
    }
}

static bool is_permitted(const struct gateway *gateway, const struct listen_config *config,
                         const struct client *client)
{
    return access_may_resolve(config, client) &&
           (!client->device || keyring_has(gateway->keyring, client->device));
}

static bool has_room(const struct call *call)
{
    const struct observer *observer;
    size_t alike = 0, own = 0;

    LIST_FOREACH(observer, &call->gateway->observers, link) {
        if (is_replaced_by(observer, call))
            return true;
        alike +=
            access_is_authenticated(&observer->client) == access_is_authenticated(&call->client);
        own += observer->client.id == call->client.id;
    }
    return alike < OBSERVERS_MAX && own < OBSERVERS_PER_CLIENT_MAX;
}

/* Observers whose DTLS session has ended stay until their next poll, or until now. */
static bool make_room(const struct call *call)
{
    if (has_room(call))
        return true;
    if (!call->gateway->dtls)
        return false;
    observers_sweep(call->gateway, call->gateway->listener.config);
    return has_room(call);
}

static struct observer *observer_new(const struct call *call)
{
    struct observer *observer = calloc(1, sizeof *observer);

    if (!observer || !timer_init(&observer->timer, poll_resolver, observer)) {
        free(observer);
        return NULL;
    }
    observer->gateway = call->gateway;
    observer->client = call->client;
    observer->question = call->question;
    observer->selection = call->selection;
    observer->selection.has_block1 = false;
    observer->transfer = call->transfer;
    device_ref(observer->client.device);
    LIST_INSERT_HEAD(&call->gateway->observers, observer, link);
    return observer;
}

void observers_add(const struct call *call, const struct doc_representation *content,
                   struct doc_response *response)
{
    const struct gateway *gateway = call->gateway;

    /* A reload may have come during the lookup. */
    if (!is_permitted(gateway, gateway->listener.config, &call->client) || !make_room(call))
        return;
    observers_remove(call);

    struct observer *observer = observer_new(call);

    if (!observer)
        return;
    note_sent(observer, content, response);
    schedule(observer);
}

void observers_sweep(struct gateway *gateway, const struct listen_config *config)
{
    struct observer *next;

    for (struct observer *o = LIST_FIRST(&gateway->observers); o; o = next) {
        next = LIST_NEXT(o, link);
        if (!config || !is_permitted(gateway, config, &o->client) || has_lost_session(o))
            observer_free(o);
    }
}
