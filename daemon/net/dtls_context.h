/* The OpenSSL side of the DTLS server: keys, cookies, and datagrams in place of a socket. */
#ifndef DOCD_NET_DTLS_CONTEXT_H
#define DOCD_NET_DTLS_CONTEXT_H

#include "daemon/net/dtls_server.h"

struct dtls_context;

/* One SSL object's way to its peer. */
struct dtls_pipe {
    struct udp_socket *socket;
    struct udp_peer peer;
    const uint8_t *input; /* the datagram that OpenSSL reads next, or NULL */
    size_t input_len;
    struct psk psk;        /* the one that the client chose; key_len is 0 for none */
    uint32_t hello_number; /* of the record that had the cookie, until that is answered */
    uint32_t number_shift;
    unsigned protected_records; /* that OpenSSL has read during the handshake */
};

struct dtls_context *dtls_context_new(const struct dtls_keys *keys, const char *alpn,
                                      struct error *error);
/* Its SSL objects may live on, if their handshakes are over. */
void dtls_context_free(struct dtls_context *context);

/* The pipe must not move while the SSL object lives. NULL when out of memory. */
SSL *dtls_context_open(struct dtls_context *context, struct dtls_pipe *pipe);

/* Whether this context would admit the client of a finished handshake. */
bool dtls_context_admits(const struct dtls_context *context, SSL *ssl);

#endif
