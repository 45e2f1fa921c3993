#include "daemon/gateway/messages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/base/loop.h"
#include "daemon/base/table.h"
#include "src/coap/retransmit.h"

enum {
    EXCHANGE_LIFETIME_MS = 247000, /* RFC 7252 section 4.8.2 */
    PIGGYBACK_WAIT_MS = DOC_COAP_ACK_TIMEOUT_MS / 2,
    ID_COUNTERS = 256,
    EMPTY_LEN = 4,
};

struct history {
    TAILQ_HEAD(, exchange) oldest_first;
    size_t count;
};

struct exchange {
    struct table_node node;
    TAILQ_ENTRY(exchange) link; /* in its history, once finished */
    struct history *history;
    struct message_layer *layer;
    struct peer peer;
    uint64_t fingerprint, finished_ms;
    uint16_t id;
    bool confirmable, may_separate, acknowledged, redirected;
    struct timer ack_timer;
    uint8_t *reply;
    size_t reply_len;
};

struct confirmation {
    struct table_node node;
    LIST_ENTRY(confirmation) link;
    struct message_layer *layer;
    struct peer peer;
    uint64_t key;
    struct doc_retransmit retransmit;
    struct timer timer;
    void (*on_end)(void *user, bool acknowledged);
    void *user;
    struct confirmation **handle;
    size_t len;
    uint8_t message[];
};

struct message_layer {
    const struct message_layer_ops *ops;
    struct traffic *traffic;
    void *user;
    struct table exchanges, confirmations;
    struct history authenticated, anonymous;
    LIST_HEAD(, confirmation) unconfirmed;
    /* With one counter, a busy server would soon give a quiet peer the same ID again. */
    uint16_t next_id[ID_COUNTERS];
};

uint64_t peer_id(const struct peer *peer)
{
    uint8_t key[ADDRESS_KEY_LEN + sizeof peer->session];

    address_key(&peer->udp.remote, key);
    memcpy(key + ADDRESS_KEY_LEN, &peer->session, sizeof peer->session);
    return hash_bytes(key, sizeof key);
}

static void send_as(struct message_layer *layer, const struct peer *peer, enum doc_coap_type type,
                    uint16_t id, uint8_t *message, size_t len)
{
    message[0] = (uint8_t)((message[0] & 0xcfU) | (unsigned)type << 4);
    doc_store_u16(message + 2, id);
    layer->ops->send(layer->user, peer, message, len);
}

static void send_empty(struct message_layer *layer, const struct peer *peer,
                       enum doc_coap_type type, uint16_t id)
{
    struct doc_coap_header header = { .type = (uint8_t)type, .id = id };
    struct doc_coap_writer w;
    uint8_t message[EMPTY_LEN];

    doc_coap_begin(&w, message, sizeof message, &header);
    layer->ops->send(layer->user, peer, message, w.out.len);
}

static uint16_t new_id(struct message_layer *layer, const struct peer *peer)
{
    return layer->next_id[peer_id(peer) % ID_COUNTERS]++;
}

static void send_reply(struct message_layer *layer, const struct peer *peer, bool confirmable,
                       uint16_t request_id, uint8_t *message, size_t len)
{
    if (confirmable)
        send_as(layer, peer, DOC_COAP_ACK, request_id, message, len);
    else
        send_as(layer, peer, DOC_COAP_NON, new_id(layer, peer), message, len);
}

static void confirmation_free(struct confirmation *confirmation)
{
    if (confirmation->handle)
        *confirmation->handle = NULL;
    table_remove(&confirmation->layer->confirmations, &confirmation->node);
    LIST_REMOVE(confirmation, link);
    timer_fini(&confirmation->timer);
    free(confirmation);
}

static void confirmation_end(struct confirmation *confirmation, bool acknowledged)
{
    void (*on_end)(void *, bool) = confirmation->on_end;
    void *user = confirmation->user;

    confirmation_free(confirmation);
    if (on_end)
        on_end(user, acknowledged);
}

static void on_confirmation_timer(void *user)
{
    struct confirmation *confirmation = user;
    struct message_layer *layer = confirmation->layer;

    if (!doc_retransmit_next(&confirmation->retransmit)) {
        confirmation_end(confirmation, false);
        return;
    }
    layer->traffic->retransmissions++;
    layer->ops->send(layer->user, &confirmation->peer, confirmation->message, confirmation->len);
    timer_after(&confirmation->timer, confirmation->retransmit.wait_ms);
}

void confirmation_start(struct message_layer *layer, const struct peer *peer, uint8_t *message,
                        size_t len, void (*on_end)(void *user, bool acknowledged), void *user,
                        struct confirmation **handle)
{
    uint16_t id = new_id(layer, peer);

    send_as(layer, peer, DOC_COAP_CON, id, message, len);

    struct confirmation *c =
        layer->confirmations.count < CONFIRMATIONS_MAX ? malloc(sizeof *c + len) : NULL;

    if (!c)
        return;
    *c = (struct confirmation){ .layer = layer, .peer = *peer, .key = peer_id(peer) ^ id };
    if (!timer_init(&c->timer, on_confirmation_timer, c) ||
        !table_insert(&layer->confirmations, &c->node, c->key)) {
        timer_fini(&c->timer);
        free(c);
        return;
    }
    c->on_end = on_end;
    c->user = user;
    c->handle = handle;
    c->len = len;
    memcpy(c->message, message, len);
    LIST_INSERT_HEAD(&layer->unconfirmed, c, link);
    doc_retransmit_start(&c->retransmit, DOC_COAP_ACK_TIMEOUT_MS, (uint8_t)random_u32());
    timer_after(&c->timer, c->retransmit.wait_ms);
    if (handle)
        *handle = c;
}

void confirmation_cancel(struct confirmation **handle)
{
    if (*handle)
        confirmation_free(*handle);
}

static void settle(struct message_layer *layer, const struct peer *peer,
                   const struct doc_coap_header *header)
{
    uint64_t key = peer_id(peer) ^ header->id;

    for (struct table_node *node = table_first(&layer->confirmations, key); node;
         node = table_next(node)) {
        struct confirmation *confirmation = CONTAINER_OF(node, struct confirmation, node);

        if (confirmation->key == key) {
            confirmation_end(confirmation, header->type == DOC_COAP_ACK);
            return;
        }
    }
}

static void forget(struct exchange *exchange)
{
    table_remove(&exchange->layer->exchanges, &exchange->node);
    free(exchange->reply);
    free(exchange);
}

static void forget_old(struct history *history, size_t keep)
{
    uint64_t now = now_ms();
    struct exchange *next;

    for (struct exchange *oldest = TAILQ_FIRST(&history->oldest_first); oldest; oldest = next) {
        if (history->count <= keep && now - oldest->finished_ms < EXCHANGE_LIFETIME_MS)
            break;
        next = TAILQ_NEXT(oldest, link);
        TAILQ_REMOVE(&history->oldest_first, oldest, link);
        history->count--;
        forget(oldest);
    }
}

struct exchange *exchange_open(struct message_layer *layer, const struct inbound *request,
                               bool authenticated)
{
    struct exchange *exchange = malloc(sizeof *exchange);

    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .layer = layer,
        .history = authenticated ? &layer->authenticated : &layer->anonymous,
        .peer = *request->peer,
        .fingerprint = request->fingerprint,
        .id = request->message.header.id,
        .confirmable = request->message.header.type == DOC_COAP_CON,
    };
    if (table_insert(&layer->exchanges, &exchange->node, exchange->fingerprint))
        return exchange;
    free(exchange);
    return NULL;
}

static void acknowledge(void *user)
{
    struct exchange *exchange = user;

    exchange->acknowledged = true;
    send_empty(exchange->layer, &exchange->peer, DOC_COAP_ACK, exchange->id);
}

void exchange_allow_separate(struct exchange *exchange)
{
    if (!exchange->confirmable || exchange->may_separate)
        return;
    exchange->may_separate = timer_init(&exchange->ack_timer, acknowledge, exchange);
    if (exchange->may_separate)
        timer_after(&exchange->ack_timer, PIGGYBACK_WAIT_MS);
}

void exchange_redirect(struct exchange *exchange, const struct peer *peer)
{
    exchange->peer = *peer;
    exchange->redirected = true;
}

void exchange_finish(struct exchange *exchange, uint8_t *response, size_t len)
{
    struct message_layer *layer = exchange->layer;

    timer_fini(&exchange->ack_timer);
    exchange->may_separate = false;
    if (len == 0) {
        forget(exchange);
        return;
    }
    forget_old(exchange->history, EXCHANGES_MAX - 1);
    exchange->finished_ms = now_ms();
    TAILQ_INSERT_TAIL(&exchange->history->oldest_first, exchange, link);
    exchange->history->count++;
    if (exchange->acknowledged) {
        confirmation_start(layer, &exchange->peer, response, len, NULL, NULL, NULL);
        return;
    }
    send_reply(layer, &exchange->peer, exchange->confirmable, exchange->id, response, len);
    /* A duplicate would come from the first address, which this response may be too large for. */
    if (exchange->redirected)
        return;
    exchange->reply = malloc(len);
    if (exchange->reply)
        memcpy(exchange->reply, response, len);
    exchange->reply_len = len;
}

void message_layer_refuse(struct message_layer *layer, const struct inbound *request,
                          uint8_t *response, size_t len)
{
    const struct doc_coap_header *header = &request->message.header;

    send_reply(layer, request->peer, header->type == DOC_COAP_CON, header->id, response, len);
}

static bool answer_duplicate(struct message_layer *layer, const struct inbound *request)
{
    for (struct table_node *node = table_first(&layer->exchanges, request->fingerprint); node;
         node = table_next(node)) {
        struct exchange *exchange = CONTAINER_OF(node, struct exchange, node);

        if (exchange->fingerprint != request->fingerprint)
            continue;
        if (exchange->reply) {
            layer->traffic->retransmissions++;
            layer->ops->send(layer->user, request->peer, exchange->reply, exchange->reply_len);
        } else if (exchange->acknowledged) {
            acknowledge(exchange);
        }
        return true;
    }
    return false;
}

void message_layer_receive(struct message_layer *layer, const struct peer *peer, uint8_t *message,
                           size_t len)
{
    struct inbound request = { .peer = peer, .len = len };
    const struct doc_coap_header *header = &request.message.header;
    enum doc_status status = doc_coap_parse(&request.message, message, len);

    if (status == DOC_INVALID)
        return;
    if (header->type == DOC_COAP_ACK || header->type == DOC_COAP_RST) {
        if (status == DOC_OK && header->code == DOC_COAP_EMPTY)
            settle(layer, peer, header);
        return;
    }
    if (status != DOC_OK || header->code == DOC_COAP_EMPTY || DOC_COAP_CLASS(header->code) != 0) {
        if (header->type == DOC_COAP_CON)
            send_empty(layer, peer, DOC_COAP_RST, header->id);
        return;
    }
    /* By all its bytes: a device that has restarted may use an ID again for another question. */
    request.fingerprint = peer_id(peer) ^ hash_bytes(message, len);
    forget_old(&layer->authenticated, EXCHANGES_MAX);
    forget_old(&layer->anonymous, EXCHANGES_MAX);
    if (!answer_duplicate(layer, &request))
        layer->ops->on_request(layer->user, &request);
}

struct message_layer *message_layer_new(const struct message_layer_ops *ops,
                                        struct traffic *traffic, void *user)
{
    struct message_layer *layer = malloc(sizeof *layer);

    if (!layer)
        return NULL;
    *layer = (struct message_layer){ .ops = ops, .traffic = traffic, .user = user };
    TAILQ_INIT(&layer->authenticated.oldest_first);
    TAILQ_INIT(&layer->anonymous.oldest_first);
    LIST_INIT(&layer->unconfirmed);
    random_bytes(layer->next_id, sizeof layer->next_id);
    return layer;
}

void message_layer_free(struct message_layer *layer)
{
    struct confirmation *next;

    if (!layer)
        return;
    forget_old(&layer->authenticated, 0);
    forget_old(&layer->anonymous, 0);
    for (struct confirmation *c = LIST_FIRST(&layer->unconfirmed); c; c = next) {
        next = LIST_NEXT(c, link);
        confirmation_free(c);
    }
    table_fini(&layer->exchanges);
    table_fini(&layer->confirmations);
    free(layer);
}
