/* A listening TCP or Unix socket and its connections, with buffering and bounds. */
#ifndef DOCD_NET_STREAM_H
#define DOCD_NET_STREAM_H

#include <sys/types.h>

#include "daemon/base/address.h"

struct stream_server;
struct stream;

struct stream_peer {
    struct address address; /* over TCP */
    uid_t uid;              /* over a Unix socket */
};

struct stream_protocol {
    size_t input_max, output_max; /* a connection that needs more is closed */
    /* A peer is a user or an IP address. Past a limit, an idle connection makes room if any can. */
    unsigned connections_max, connections_per_peer_max;
    uint64_t idle_ms; /* without a whole message in or out, while it is not held */

    /* Returns the connection's own data, or NULL to refuse it. */
    void *(*open)(void *user, struct stream *stream, const struct stream_peer *peer);
    /* Returns how many bytes made one message; 0 to wait for more, or for stream_resume. */
    size_t (*receive)(void *connection, uint8_t *bytes, size_t len);
    /* The last call, and never from within one of the stream_* calls below. */
    void (*close)(void *connection);
};

/* Takes over the listening descriptor, even on failure. Borrows the protocol. */
struct stream_server *stream_server_new(int fd, const struct stream_protocol *protocol, void *user,
                                        struct error *error);
/* Closes every connection. Not from within one of its callbacks. */
void stream_server_free(struct stream_server *server);

void stream_write(struct stream *stream, const void *bytes, size_t len);
/* A held connection awaits an answer: it is not idle, and outlives the end of its input. */
void stream_hold(struct stream *stream, bool held);
/* Offers waiting input to `receive` again, from the loop. */
void stream_resume(struct stream *stream);
/* Closes the connection once its output is sent. */
void stream_finish(struct stream *stream);

#endif
