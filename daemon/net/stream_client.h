/* A TCP connection to a server, with or without TLS, and with buffering both ways. */
#ifndef DOCD_NET_STREAM_CLIENT_H
#define DOCD_NET_STREAM_CLIENT_H

#include <openssl/ssl.h>

#include "daemon/base/loop.h"
#include "daemon/net/buffer.h"

struct stream_client;

/* Each comes from the loop, and must not close the stream. */
struct stream_client_events {
    /* Or NULL. It is connected, and the TLS handshake, if any, has ended. */
    void (*opened)(struct stream_client *stream);
    /* Returns how many bytes it has used; 0 to wait for more. */
    size_t (*receive)(struct stream_client *stream, const uint8_t *bytes, size_t len);
    /* The last event. `cause` is an errno, EPROTO for TLS, or 0 if the server has closed it. */
    void (*ended)(struct stream_client *stream, int cause);
};

/* A zeroed one is closed. It must not move in memory while it is open. */
struct stream_client {
    const struct stream_client_events *events; /* NULL while it is closed */
    int fd;
    SSL *ssl;
    struct watch watch;
    struct timer flush;
    struct buffer input, output;
    uint32_t interest;
    bool is_connected, is_open, has_ended;
};

/*
 * Takes over a connecting descriptor and `ssl`, which is NULL for none, and has its BIO on that
 * descriptor. False when out of memory; close it in either case.
 */
bool stream_client_open(struct stream_client *stream, int fd, SSL *ssl,
                        const struct stream_client_events *events);
/* Safe on a closed one. */
void stream_client_close(struct stream_client *stream);

/* Sends them from the loop, together with what follows at once. False if too much waits. */
bool stream_client_write(struct stream_client *stream, const void *bytes, size_t len);
/* The same for a DNS message, which gets its length in front (RFC 1035 section 4.2.2). */
bool stream_client_write_message(struct stream_client *stream, const uint8_t *message, size_t len);
/* The length of the DNS message that starts the bytes, with its prefix; 0 if it is not whole. */
size_t stream_message_len(const uint8_t *bytes, size_t len);

enum { STREAM_PREFIX_LEN = 2 };

#endif
