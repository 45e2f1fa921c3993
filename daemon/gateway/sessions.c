#include "daemon/gateway/sessions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static uint64_t hash_span(struct doc_span span)
{
    return span.len > 0 ? hash_bytes(span.bytes, span.len) : 0;
}

static void session_free(struct sessions *sessions, struct edhoc_session *session)
{
    table_remove(&sessions->by_id, &session->by_id);
    table_remove(&sessions->by_origin, &session->by_origin);
    if (session->device) {
        TAILQ_REMOVE(&sessions->contexts, session, link);
        session->device->is_retired = true;
        device_unref(session->device);
    } else {
        TAILQ_REMOVE(&sessions->handshakes, session, link);
        handshakes_remove(&sessions->unfinished, &session->unfinished, false);
    }
    explicit_bzero(session, sizeof *session);
    free(session);
}

void sessions_drop(struct sessions *sessions, struct edhoc_session *session)
{
    bool is_held = session->device && session->device->references > 1;

    session_free(sessions, session);
    if (is_held)
        sessions->on_retired(sessions->user);
}

/* Returns when the first of the others ends. */
static uint64_t drop_ended(struct sessions *sessions, struct session_queue *queue)
{
    struct edhoc_session *session = TAILQ_FIRST(queue);

    for (struct edhoc_session *next; session && session->end_ms <= now_ms(); session = next) {
        next = TAILQ_NEXT(session, link);
        sessions_drop(sessions, session);
    }
    return session ? session->end_ms : UINT64_MAX;
}

static void expire(void *user)
{
    struct sessions *sessions = user;
    uint64_t handshake_ms = drop_ended(sessions, &sessions->handshakes);
    uint64_t context_ms = drop_ended(sessions, &sessions->contexts);

    if (MIN(handshake_ms, context_ms) != UINT64_MAX)
        timer_at(&sessions->expiry, MIN(handshake_ms, context_ms));
}

bool sessions_init(struct sessions *sessions, void (*on_retired)(void *user), void *user)
{
    *sessions = (struct sessions){ .on_retired = on_retired, .user = user };
    TAILQ_INIT(&sessions->handshakes);
    TAILQ_INIT(&sessions->contexts);
    handshakes_init(&sessions->unfinished, HANDSHAKES_MAX);
    return timer_init(&sessions->expiry, expire, sessions);
}

static bool has_gateway_key(const struct edhoc_keys *keys, const struct edhoc_session *session)
{
    for (size_t i = 0; i < keys->own_count; i++)
        if (hash_span(keys->own[i].key.credential.ccs) == session->gateway_key)
            return true;
    return false;
}

static bool has_device_key(const struct edhoc_keys *keys, const struct edhoc_session *session)
{
    const struct edhoc_key *key =
        edhoc_keys_find(keys, (struct doc_span){ session->kid, session->kid_len });

    return key && hash_span(key->credential.ccs) == session->origin;
}

static void free_keyless(struct sessions *sessions, struct session_queue *queue,
                         const struct edhoc_keys *keys)
{
    for (struct edhoc_session *session = TAILQ_FIRST(queue), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        if (!has_gateway_key(keys, session) || (session->device && !has_device_key(keys, session)))
            session_free(sessions, session);
    }
}

void sessions_set_keys(struct sessions *sessions, const struct edhoc_keys *keys)
{
    free_keyless(sessions, &sessions->handshakes, keys);
    free_keyless(sessions, &sessions->contexts, keys);
}

void sessions_fini(struct sessions *sessions)
{
    sessions_set_keys(sessions, &(struct edhoc_keys){ 0 });
    handshakes_fini(&sessions->unfinished);
    timer_fini(&sessions->expiry);
    table_fini(&sessions->by_id);
    table_fini(&sessions->by_origin);
}

struct edhoc_session *sessions_find(const struct sessions *sessions,
                                    const struct doc_oscore_field *id)
{
    for (struct table_node *node = table_first(&sessions->by_id, hash_bytes(id->bytes, id->len));
         node; node = table_next(node)) {
        struct edhoc_session *session = CONTAINER_OF(node, struct edhoc_session, by_id);

        if (doc_oscore_field_equal(&session->id, id))
            return session;
    }
    return NULL;
}

/* Walks the sessions of one origin, starting from NULL. */
static struct edhoc_session *next_of(const struct sessions *sessions, uint64_t origin,
                                     const struct edhoc_session *previous)
{
    struct table_node *node =
        previous ? table_next(&previous->by_origin) : table_first(&sessions->by_origin, origin);

    while (node && CONTAINER_OF(node, struct edhoc_session, by_origin)->origin != origin)
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct edhoc_session, by_origin) : NULL;
}

struct edhoc_session *sessions_find_handshake(const struct sessions *sessions,
                                              struct doc_span message_1)
{
    struct edhoc_session *session = next_of(sessions, hash_span(message_1), NULL);

    return session && !session->device ? session : NULL;
}

static struct edhoc_session *session_new(struct sessions *sessions,
                                         const struct doc_oscore_field *id, uint64_t origin)
{
    struct edhoc_session *session = calloc(1, sizeof *session);

    if (session &&
        table_insert(&sessions->by_id, &session->by_id, hash_bytes(id->bytes, id->len))) {
        session->id = *id;
        session->origin = origin;
        if (table_insert(&sessions->by_origin, &session->by_origin, origin))
            return session;
        table_remove(&sessions->by_id, &session->by_id);
    }
    free(session);
    return NULL;
}

bool sessions_admit(struct sessions *sessions, const struct address *from)
{
    struct handshake newcomer = handshake_from(from, now_us()), *displaced;

    if (!handshakes_admit(&sessions->unfinished, &newcomer, &displaced))
        return false;
    if (displaced)
        sessions_drop(sessions, CONTAINER_OF(displaced, struct edhoc_session, unfinished));
    return true;
}

struct edhoc_session *sessions_begin(struct sessions *sessions, const struct address *from,
                                     const struct doc_oscore_field *id, struct doc_span message_1,
                                     const struct doc_credential *own)
{
    struct edhoc_session *session = session_new(sessions, id, hash_span(message_1));

    if (!session)
        return NULL;
    session->gateway_key = hash_span(own->ccs);
    session->end_ms = now_ms() + HANDSHAKE_AGE_MAX_MS;
    TAILQ_INSERT_TAIL(&sessions->handshakes, session, link);
    session->unfinished = handshake_from(from, now_us());
    handshakes_add(&sessions->unfinished, &session->unfinished);
    expire(sessions);
    return session;
}

static void make_room_for_context(struct sessions *sessions, uint64_t origin)
{
    struct edhoc_session *idlest = NULL;
    size_t count = 0;

    for (struct edhoc_session *s = NULL; (s = next_of(sessions, origin, s));) {
        count += s->device != NULL;
        if (s->device && (!idlest || s->used_ms < idlest->used_ms))
            idlest = s;
    }
    if (idlest && count >= CONTEXTS_PER_DEVICE_MAX)
        sessions_drop(sessions, idlest);
}

bool sessions_establish(struct sessions *sessions, struct edhoc_session *session,
                        const struct edhoc_key *key)
{
    struct oscore_key made = { .path = key->path };
    uint64_t origin = hash_span(key->credential.ccs);
    struct device *device = doc_edhoc_export(&session->handshake, &made.context) == DOC_EDHOC_OK
                                ? device_get_ephemeral(&made)
                                : NULL;

    explicit_bzero(&made, sizeof made);
    if (!device)
        return false;
    make_room_for_context(sessions, origin);
    table_move(&sessions->by_origin, &session->by_origin, origin);
    TAILQ_REMOVE(&sessions->handshakes, session, link);
    handshakes_remove(&sessions->unfinished, &session->unfinished, true);
    TAILQ_INSERT_TAIL(&sessions->contexts, session, link);
    session->origin = origin;
    session->device = device;
    session->used_ms = now_ms();
    session->end_ms = session->used_ms + CONTEXT_AGE_MAX_MS;
    session->kid_len = (uint8_t)key->credential.kid.len;
    memcpy(session->kid, key->credential.kid.bytes, session->kid_len);
    return true;
}
