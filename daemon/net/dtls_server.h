/* A DTLS 1.2 server on one UDP socket. What the records carry is its user's business. */
#ifndef DOCD_NET_DTLS_SERVER_H
#define DOCD_NET_DTLS_SERVER_H

#include "daemon/keys/credentials.h"
#include "daemon/keys/keys.h"
#include "daemon/net/udp.h"

/*
 * Past the first bound the longest silent session is closed: a stranger's, which is anonymous and
 * from outside Allow=, or else an anonymous one, or else any. Past the second, a stranger's.
 * net/handshakes.h says what happens past the third.
 */
enum { DTLS_SESSIONS_MAX = 16384, DTLS_STRANGERS_MAX = 1024, DTLS_HANDSHAKES_MAX = 2048 };

/* Borrowed until the next successful reload. With authorities, certificates are asked for. */
struct dtls_keys {
    const struct psk_keys *psk;
    const struct credentials *credentials;
    const struct network *allow;
    size_t allow_count;
};

/* Its address has been verified by the handshake. */
struct dtls_peer {
    struct udp_peer udp;
    uint64_t session;   /* never 0, and never used twice in this process */
    bool authenticated; /* by a PSK or a certificate */
    /* The PSK's identity, the certificate's name, or "". Valid during the callback only. */
    const char *name;
    bool has_psk;
    size_t record_overhead;
};

struct dtls_settings {
    const struct address *address;
    struct dtls_keys keys;
    const char *alpn; /* chosen if the client offers it; borrowed */
    size_t sessions_max, handshakes_max;
    struct traffic *traffic;
    /* The record may be changed in place. The callback must not free or reload the server. */
    void (*receive)(void *user, const struct dtls_peer *peer, uint8_t *record, size_t len);
    void *user;
};

struct dtls_server;

struct dtls_server *dtls_server_new(const struct dtls_settings *settings, struct error *error);
/* Closes the sessions that the new keys would not admit. Changes nothing when it fails. */
bool dtls_server_reload(struct dtls_server *server, const struct dtls_keys *keys,
                        struct error *error);
/* Tells each client, so that it need not find out by a timeout. */
void dtls_server_free(struct dtls_server *server);

bool dtls_server_has_session(const struct dtls_server *server, const struct address *remote,
                             uint64_t session);
/* Sends one record. Nothing happens if that session has ended. */
void dtls_server_send(struct dtls_server *server, const struct dtls_peer *peer,
                      const uint8_t *record, size_t len);

#endif
