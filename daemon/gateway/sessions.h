/* One listener's EDHOC sessions: unfinished handshakes, and the contexts of finished ones. */
#ifndef DOCD_GATEWAY_SESSIONS_H
#define DOCD_GATEWAY_SESSIONS_H

#include "daemon/base/loop.h"
#include "daemon/gateway/devices.h"
#include "daemon/keys/edhoc.h"
#include "daemon/net/handshakes.h"
#include "src/edhoc/edhoc.h"

/*
 * net/handshakes.h says what happens past the first bound. Past the second the device's context
 * that was used least lately is dropped. A context outlasts the use that our own clients make of
 * it.
 */
enum {
    HANDSHAKES_MAX = 8192,
    CONTEXTS_PER_DEVICE_MAX = 4,
    HANDSHAKE_AGE_MAX_MS = 120 * 1000,
    CONTEXT_AGE_MAX_MS = 25 * 3600 * 1000,
    CONTEXT_USES_MAX = 1 << 20,
};

struct edhoc_session {
    struct table_node by_id, by_origin;
    TAILQ_ENTRY(edhoc_session) link;
    struct doc_oscore_field id; /* C_R, which is the kid of its requests */
    uint64_t origin;      /* a keyed hash of message_1, and later of the device's credential */
    uint64_t gateway_key; /* a keyed hash of the credential in message_2 */
    uint64_t end_ms, used_ms;

    struct handshake unfinished; /* while `device` is NULL */
    struct doc_edhoc handshake;
    enum doc_edhoc_result failure; /* of its message_3, for those who repeat that */
    uint8_t reply[DOC_EDHOC_MESSAGE_MAX], reply_len; /* message_2, and later message_4 */

    struct device *device; /* NULL until the handshake is done */
    uint8_t kid[DOC_CREDENTIAL_KID_MAX], kid_len;
};

TAILQ_HEAD(session_queue, edhoc_session);

struct sessions {
    struct table by_id, by_origin;
    struct session_queue handshakes, contexts; /* oldest first */
    struct handshakes unfinished;
    struct timer expiry;
    void (*on_retired)(void *user); /* a device that others still hold has lost its session */
    void *user;
};

/* Both are safe on zeroed sessions. False when out of memory. */
bool sessions_init(struct sessions *sessions, void (*on_retired)(void *user), void *user);
void sessions_fini(struct sessions *sessions);
/* Drops what was made with keys that are no longer there, without calling on_retired. */
void sessions_set_keys(struct sessions *sessions, const struct edhoc_keys *keys);

struct edhoc_session *sessions_find(const struct sessions *sessions,
                                    const struct doc_oscore_field *id);
struct edhoc_session *sessions_find_handshake(const struct sessions *sessions,
                                              struct doc_span message_1);

/* Makes room for a handshake of a peer that has proved its address. False if it must wait. */
bool sessions_admit(struct sessions *sessions, const struct address *from);
/* There must be room. NULL when out of memory. */
struct edhoc_session *sessions_begin(struct sessions *sessions, const struct address *from,
                                     const struct doc_oscore_field *id, struct doc_span message_1,
                                     const struct doc_credential *own);
/* Exports a handshake that has read message_3 from this device. False if that fails. */
bool sessions_establish(struct sessions *sessions, struct edhoc_session *session,
                        const struct edhoc_key *key);
void sessions_drop(struct sessions *sessions, struct edhoc_session *session);

#endif
