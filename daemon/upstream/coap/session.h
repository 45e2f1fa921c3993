/* One libcoap client session over UDP, DTLS, TCP or TLS, carrying the core's messages. */
#ifndef DOCD_UPSTREAM_COAP_SESSION_H
#define DOCD_UPSTREAM_COAP_SESSION_H

#include "daemon/base/traffic.h"
#include "daemon/config/config.h"
#include "src/coap/message.h"

enum session_state { SESSION_CONNECTING, SESSION_READY, SESSION_BROKEN, SESSION_UNTRUSTED };

struct session;

/* A message's bytes on the wire. */
struct wire_size {
    size_t coap, tls;
};

/* None of these may free the session. */
struct session_events {
    /* Returns false for a message that nobody waits for, which is then answered with a reset. */
    bool (*message)(void *user, struct session *session, const struct doc_coap_message *message,
                    struct wire_size size);
    void (*handshake)(void *user, const struct trace *datagram);
    /* The server gave a sign of life other than a message. */
    void (*heard)(void *user, struct session *session);
    /* The state has changed. */
    void (*changed)(void *user);
    /* How long to wait after the given try of a DTLS handshake flight. */
    uint32_t (*wait_ms)(void *user, unsigned try_number);
};

/* Borrowed for the life of every session made with it. */
struct session_settings {
    const struct uri *uri;
    const struct security *security;
    struct traffic *traffic;
    const struct session_events *events;
    void *user;
};

struct session *session_new(const struct session_settings *settings, const struct address *address,
                            struct error *error);
void session_free(struct session *session);

enum session_state session_state(const struct session *session);
/* Why it is broken or untrusted. */
const char *session_problem(const struct session *session);

/* For a ready session. The message ID is libcoap's. False if the session broke. */
bool session_send(struct session *session, const struct doc_coap_message *message,
                  struct wire_size *size);
void session_ping(struct session *session);
/* For a connecting session that has heard nothing. Only DTLS has a hello to repeat. */
void session_repeat_hello(struct session *session);

#endif
