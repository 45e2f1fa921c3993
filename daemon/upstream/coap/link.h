/*
 * Keeps a working session to one server. A session can die without a word, when the server restarts
 * or an address changes, so one that stays silent is replaced. The one before it is still listened
 * to, in case the link is merely slow.
 */
#ifndef DOCD_UPSTREAM_COAP_LINK_H
#define DOCD_UPSTREAM_COAP_LINK_H

#include "daemon/upstream/coap/channel.h"
#include "daemon/upstream/coap/session.h"
#include "daemon/upstream/early_retry.h"
#include "src/coap/pacing.h"

struct link_events {
    /* As in struct session_events. */
    bool (*message)(void *user, struct session *session, const struct doc_coap_message *message,
                    struct wire_size size);
    void (*handshake)(void *user, const struct trace *datagram);
    /* Ask link_session again. `resend`: what was sent before will probably not be answered. */
    void (*ready)(void *user, bool resend);
    void (*unreachable)(void *user, const char *why);
};

struct link {
    const struct channel_settings *settings;
    const struct doc_pacing *pacing;
    const struct link_events *events;
    void *user;
    bool busy;      /* kept by the owner: a request waits for an answer */
    bool untrusted; /* the last session ended because of the server's certificate */

    struct session_settings session_settings;
    struct session *current, *previous;
    struct timer changed, silence, pause, greeting;
    struct hurry hurry;
    bool announced, answered, pinged;   /* each about the current session */
    bool is_hurried;                    /* likewise: if it fails, the next is to come early */
    uint64_t opened_ms, first_heard_ms; /* likewise; 0 if unknown */
    unsigned failures;                  /* sessions in a row that brought no answer */
};

/* Fill in the first four fields of a zeroed link first. */
bool link_init(struct link *link);
void link_fini(struct link *link);

/* The session to send on. If there is none, one is made when it is time, and `ready` follows. */
struct session *link_session(struct link *link);
void link_sent(struct link *link);
/* After a failure: brings the next session forward, or the next try of its handshake. */
void link_hurry(struct link *link);
/* A response that counts came on this session. */
void link_answered(struct link *link, struct session *session);

uint32_t link_failover_ms(const struct link *link);

#endif
