#include "daemon/gateway/transfers.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/counters.h"
#include "daemon/base/loop.h"

struct transfer {
    struct table_node node;
    TAILQ_ENTRY(transfer) link;
    struct transfer_key key;
    bool is_upload, finished;
    bool repeats_question; /* so a follow-up without one is not for it */
    size_t last, next;     /* where the latest block started, and where the next will */
    uint64_t serial, made_ms, used_ms;
    struct doc_representation content;
    uint8_t bytes[];
};

/* A block that is looking for its transfer. */
struct probe {
    const struct transfer_key *key;
    size_t offset;
    const struct doc_coap_message *upload; /* NULL for a download */
};

enum fit { FIT_NONE, FIT_ELSEWHERE, FIT_FINISHED, FIT_REPEAT, FIT_NEXT };

static uint64_t mix(uint64_t hash, uint32_t label, const uint8_t *bytes, size_t len)
{
    const uint64_t parts[] = { hash, label, len > 0 ? hash_bytes(bytes, len) : 0 };

    return hash_bytes(parts, sizeof parts);
}

static bool names_operation(uint16_t number)
{
    return number == DOC_COAP_URI_HOST || number == DOC_COAP_URI_PORT ||
           number == DOC_COAP_URI_PATH || number == DOC_COAP_URI_QUERY ||
           number == DOC_COAP_PROXY_URI || number == DOC_COAP_PROXY_SCHEME ||
           number == DOC_COAP_REQUEST_TAG;
}

struct transfer_key transfer_key_of(uint64_t client, const struct doc_request *request)
{
    struct transfer_key key = { .client = client, .operation = request->message.header.code };
    struct doc_coap_option option = { 0 };

    while (doc_coap_next_option(&request->message, &option))
        if (names_operation(option.number))
            key.operation = mix(key.operation, option.number, option.value, option.len);
    key.tagged = doc_coap_find(&request->message, DOC_COAP_REQUEST_TAG, &option);
    return key;
}

void transfer_key_set_question(struct transfer_key *key, const uint8_t *body, size_t len,
                               uint32_t variant)
{
    key->question = mix(0, variant, body, len) | 1;
}

static void drop(struct transfers *transfers, struct transfer *transfer)
{
    transfers->bytes -= transfer->content.len;
    table_remove(&transfers->table, &transfer->node);
    TAILQ_REMOVE(&transfers->idlest_first, transfer, link);
    free(transfer);
}

/* Drops what has expired, and then more until these bounds hold. */
static void trim(struct transfers *transfers, size_t count_max, size_t bytes_max)
{
    uint64_t now = now_ms();
    struct transfer *next;

    for (struct transfer *t = TAILQ_FIRST(&transfers->idlest_first); t; t = next) {
        if (transfers->table.count <= count_max && transfers->bytes <= bytes_max &&
            now - t->used_ms < TRANSFER_IDLE_MS)
            break;
        next = TAILQ_NEXT(t, link);
        counter_add(COUNT_DROPPED_TRANSFERS,
                    count_max > 0 && !t->finished && now - t->used_ms < TRANSFER_IDLE_MS);
        drop(transfers, t);
    }
}

/* Walks one client's transfers, starting from NULL. */
static struct transfer *next_of(const struct transfers *transfers, uint64_t client,
                                const struct transfer *previous)
{
    struct table_node *node =
        previous ? table_next(&previous->node) : table_first(&transfers->table, client);

    while (node && CONTAINER_OF(node, struct transfer, node)->key.client != client)
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct transfer, node) : NULL;
}

static bool is_less_needed(const struct transfer *a, const struct transfer *b)
{
    if (a->finished != b->finished)
        return a->finished;
    return a->used_ms != b->used_ms ? a->used_ms < b->used_ms : a->serial < b->serial;
}

static void trim_client(struct transfers *transfers, uint64_t client)
{
    struct transfer *victim = NULL;
    size_t count = 0;

    for (struct transfer *t = NULL; (t = next_of(transfers, client, t)); count++)
        if (!victim || is_less_needed(t, victim))
            victim = t;
    if (!victim || count < TRANSFERS_PER_CLIENT_MAX)
        return;
    counter_add(COUNT_DROPPED_TRANSFERS, !victim->finished);
    drop(transfers, victim);
}

static struct transfer *add(struct transfers *transfers, const struct transfer_key *key, size_t len)
{
    trim_client(transfers, key->client);
    trim(transfers, TRANSFERS_MAX - 1, TRANSFER_BYTES_MAX - len);

    struct transfer *t = malloc(sizeof *t + len);

    if (!t)
        return NULL;
    *t = (struct transfer){ .key = *key, .serial = transfers->started++, .content.len = len };
    if (!table_insert(&transfers->table, &t->node, key->client)) {
        free(t);
        return NULL;
    }
    t->made_ms = t->used_ms = now_ms();
    transfers->bytes += len;
    TAILQ_INSERT_TAIL(&transfers->idlest_first, t, link);
    return t;
}

void transfers_advance(struct transfers *transfers, struct transfer *transfer,
                       const struct doc_coap_block *sent)
{
    transfer->last = doc_block_offset(sent);
    transfer->next = transfer->last + DOC_COAP_BLOCK_SIZE(sent->szx);
    transfer->finished = !sent->more;
    transfer->used_ms = now_ms();
    TAILQ_REMOVE(&transfers->idlest_first, transfer, link);
    TAILQ_INSERT_TAIL(&transfers->idlest_first, transfer, link);
}

static bool repeats_last_block(const struct transfer *t, const struct probe *probe)
{
    const struct doc_coap_message *m = probe->upload;

    if (t->last != probe->offset)
        return false;
    return !m ||
           (m->payload_len == t->next - t->last &&
            (m->payload_len == 0 || memcmp(t->bytes + t->last, m->payload, m->payload_len) == 0));
}

static enum fit fit_of(const struct transfer *t, const struct probe *probe)
{
    if (t->key.operation != probe->key->operation || t->is_upload != (probe->upload != NULL) ||
        t->repeats_question)
        return FIT_NONE;
    if (!t->finished && t->next == probe->offset)
        return FIT_NEXT;
    if (repeats_last_block(t, probe))
        return t->finished ? FIT_FINISHED : FIT_REPEAT;
    return probe->upload || t->finished ? FIT_NONE : FIT_ELSEWHERE;
}

static bool have_same_body(const struct transfer *a, const struct transfer *b, size_t offset)
{
    if (a->is_upload)
        return memcmp(a->bytes, b->bytes, offset) == 0;
    return a->content.len == b->content.len && memcmp(a->bytes, b->bytes, a->content.len) == 0;
}

/*
 * None of them can go on, since its next block would be in the same doubt. One that was abandoned
 * would otherwise stand in the way of every transfer after it.
 */
static void drop_rivals(struct transfers *transfers, const struct probe *probe, enum fit rival_fit)
{
    struct transfer *next;

    for (struct transfer *t = next_of(transfers, probe->key->client, NULL); t; t = next) {
        next = next_of(transfers, probe->key->client, t);
        if (fit_of(t, probe) >= rival_fit)
            drop(transfers, t);
    }
}

static struct transfer *find_by_position(struct transfers *transfers, const struct probe *probe)
{
    uint64_t client = probe->key->client;
    struct transfer *best = NULL;
    enum fit best_fit = FIT_NONE;

    for (struct transfer *t = NULL; (t = next_of(transfers, client, t));) {
        enum fit fit = fit_of(t, probe);

        if (fit > best_fit) {
            best = t;
            best_fit = fit;
        }
    }

    /* The next block of one open transfer may be the repeated block of another. */
    enum fit rival_fit = best_fit == FIT_NEXT ? FIT_REPEAT : best_fit;

    for (struct transfer *t = NULL; best && (t = next_of(transfers, client, t));) {
        if (t != best && fit_of(t, probe) >= rival_fit && !have_same_body(t, best, probe->offset)) {
            drop_rivals(transfers, probe, rival_fit);
            return NULL;
        }
    }
    return best;
}

static bool is_download_of(const struct transfer *t, const struct transfer_key *key)
{
    return !t->is_upload && t->key.question == key->question && t->key.operation == key->operation;
}

/* The same question under the same tag is a retry. It replaces the earlier transfer. */
static void drop_earlier_tries(struct transfers *transfers, const struct transfer_key *key)
{
    struct transfer *next;

    for (struct transfer *t = next_of(transfers, key->client, NULL); t; t = next) {
        next = next_of(transfers, key->client, t);
        if (is_download_of(t, key))
            drop(transfers, t);
    }
}

static struct transfer *find_by_question(const struct transfers *transfers,
                                         const struct transfer_key *key)
{
    struct transfer *newest = NULL;

    for (struct transfer *t = NULL; (t = next_of(transfers, key->client, t));) {
        if (!is_download_of(t, key))
            continue;
        t->repeats_question = true;
        if (!newest || t->serial > newest->serial)
            newest = t;
    }
    return newest;
}

static bool refuse_upload(struct doc_response *response, uint8_t code)
{
    *response = doc_response_error(code, NULL);
    if (code == DOC_COAP_TOO_LARGE)
        response->size1 = QUERY_MAX;
    return false;
}

bool transfers_upload(struct transfers *transfers, const struct transfer_key *key,
                      struct doc_request *request, struct doc_response *response)
{
    struct doc_coap_message *m = &request->message;
    struct probe probe = { key, doc_block_offset(&request->block1), m };
    size_t end = probe.offset + m->payload_len;

    if (end > QUERY_MAX)
        return refuse_upload(response, DOC_COAP_TOO_LARGE);
    if (probe.offset == 0 && !request->block1.more)
        return true;
    trim(transfers, TRANSFERS_MAX, TRANSFER_BYTES_MAX);

    struct transfer *t =
        probe.offset == 0 ? add(transfers, key, QUERY_MAX) : find_by_position(transfers, &probe);

    if (!t)
        return refuse_upload(response, probe.offset ? DOC_COAP_INCOMPLETE : DOC_COAP_UNAVAILABLE);
    t->is_upload = true;
    if (m->payload_len > 0)
        memcpy(t->bytes + probe.offset, m->payload, m->payload_len);
    transfers_advance(transfers, t, &request->block1);
    t->next = end;
    *response = (struct doc_response){
        .code = DOC_COAP_CONTINUE,
        .has_block1 = true,
        .block1 = request->block1,
    };
    m->payload = t->bytes;
    m->payload_len = end;
    return t->finished;
}

void transfers_begin_download(struct transfers *transfers, const struct transfer_key *key,
                              const struct doc_representation *content,
                              const struct doc_coap_block *sent)
{
    if (key->tagged)
        drop_earlier_tries(transfers, key);

    struct transfer *t = add(transfers, key, content->len);

    if (!t)
        return;
    t->content = *content;
    t->content.body = memcpy(t->bytes, content->body, content->len);
    t->repeats_question = sent->number > 0;
    transfers_advance(transfers, t, sent);
}

struct transfer *transfers_find_download(struct transfers *transfers,
                                         const struct transfer_key *key,
                                         const struct doc_coap_block *wanted)
{
    struct probe probe = { key, doc_block_offset(wanted), NULL };

    trim(transfers, TRANSFERS_MAX, TRANSFER_BYTES_MAX);
    return key->question ? find_by_question(transfers, key) : find_by_position(transfers, &probe);
}

struct doc_representation transfer_content(const struct transfer *transfer)
{
    struct doc_representation content = transfer->content;
    uint64_t age_s = (now_ms() - transfer->made_ms) / 1000;

    content.max_age = age_s < content.max_age ? content.max_age - (uint32_t)age_s : 0;
    return content;
}

void transfers_init(struct transfers *transfers)
{
    *transfers = (struct transfers){ 0 };
    TAILQ_INIT(&transfers->idlest_first);
}

void transfers_fini(struct transfers *transfers)
{
    trim(transfers, 0, 0);
    table_fini(&transfers->table);
}
