/* What the two ends of a connection have in common. */
#ifndef DOCD_NET_QUIC_MODULE_CONNECTION_H
#define DOCD_NET_QUIC_MODULE_CONNECTION_H

#include <ngtcp2/ngtcp2.h>
#include <ngtcp2/ngtcp2_crypto.h>
#include <sys/queue.h>

#include "daemon/base/loop.h"
#include "daemon/net/quic/module/tls.h"
#include "daemon/net/quic/quic.h"

enum {
    PACKET_MAX = NGTCP2_MAX_UDP_PAYLOAD_SIZE, /* 1200: no bytes go into probing for more */
    LONG_HEADER_BIT = 0x80,
    LENGTH_LEN = 2,
    QUERY_MAX = 1232,  /* a longer one is a protocol error */
    STREAMS_MAX = 128, /* open at once; further questions wait for credit */
    STREAM_CREDIT_BATCH = 32,
    OUTPUT_MAX = 256 * 1024, /* unacknowledged; past it a stream is reset with EXCESSIVE_LOAD */
};

/* An event on its way to the owner, or a datagram on its way out. */
struct queued_message {
    STAILQ_ENTRY(queued_message) link;
    enum quic_event_kind kind;
    uint64_t tag, code;
    unsigned tries;
    size_t len;
    uint8_t bytes[];
};

STAILQ_HEAD(queued_messages, queued_message);

struct stream {
    TAILQ_ENTRY(stream) link;
    int64_t id;
    uint64_t tag;
    bool wanted;  /* the owner waits for its message, or owes it one */
    bool blocked; /* by flow control, in the present flush */
    uint8_t length[LENGTH_LEN];
    size_t received; /* counts the length too */
    struct queued_message *input;
    uint8_t *output; /* ngtcp2 reads it until the stream is closed */
    size_t output_len, written;
};

/* What one UDP datagram held. */
struct contents {
    size_t dns;
    uint64_t tag;
    bool on_stream;
};

struct quic_connection {
    ngtcp2_conn *conn;
    ngtcp2_crypto_conn_ref ref;
    struct tls_context *context;
    gnutls_session_t tls;
    char peer_name[TLS_NAME_MAX];
    const struct quic_settings *settings;
    void *user;
    /* Both for the client or the server, and from the loop. `ended` may free the connection. */
    void (*established)(struct quic_connection *c);
    void (*ended)(struct quic_connection *c);

    struct timer timer;
    unsigned interface;
    bool busy; /* it will flush before it returns to the loop */
    bool has_output, is_established, sent_early, streams_lead, used_first_id;
    uint64_t heard_ms, hold_until_ms;
    unsigned held_packets;
    struct contents contents;

    struct queued_messages events, datagrams, kept_replies;
    TAILQ_HEAD(, stream) streams;
    unsigned datagram_count, stream_count, streams_to_credit;
    size_t output_bytes;

    bool is_closed;
    enum quic_event_kind ending;
    bool broke_protocol;
    struct error why;
};

/* The arguments of ngtcp2's constructors. */
struct connection_parameters {
    ngtcp2_callbacks callbacks;
    ngtcp2_settings settings;
    ngtcp2_transport_params params;
};

static inline ngtcp2_tstamp now_ns(void)
{
    return now_us() * NGTCP2_MICROSECONDS;
}

/* connection.c */

void connection_parameters_init(struct connection_parameters *plan, bool datagrams);
/* Borrows the addresses. */
ngtcp2_path path_of(const struct udp_peer *peer);
/* Takes a zeroed connection with `conn`, `settings` and the two functions set. */
bool connection_init(struct quic_connection *c, struct tls_context *context);
/* Also after a failed connection_init, or without one. */
void connection_fini(struct quic_connection *c);
struct quic_connection *connection_of(gnutls_session_t session);

bool connection_receive(struct quic_connection *c, const struct udp_peer *from,
                        const uint8_t *datagram, size_t len);
void connection_flush(struct quic_connection *c, bool ping);
/* Flushes soon, from the loop. */
void connection_wake(struct quic_connection *c);
struct quic_status connection_status(const struct quic_connection *c);

/* messages.c */

void messages_set_callbacks(ngtcp2_callbacks *callbacks);
struct queued_message *queued_message_new(enum quic_event_kind kind, uint64_t tag, size_t len);
/* Takes over a message that has arrived. Returns what an ngtcp2 callback should. */
int messages_accept(struct quic_connection *c, struct queued_message *message, bool early);
/* Queues an event without a message. Returns what an ngtcp2 callback should. */
int messages_announce(struct quic_connection *c, enum quic_event_kind kind, uint64_t tag,
                      uint64_t code);
/* Hands the queued events to the owner. */
void messages_deliver(struct quic_connection *c);
/* Frees all streams and unsent datagrams, which ngtcp2 must have forgotten. */
void messages_forget(struct quic_connection *c);
void contents_add(struct contents *contents, uint64_t tag, bool on_stream, size_t len);

bool messages_ask(struct quic_connection *c, uint64_t tag, const uint8_t *msg, size_t len);
void messages_reply(struct quic_connection *c, uint64_t tag, const uint8_t *msg, size_t len);
void messages_cancel(struct quic_connection *c, uint64_t tag, enum doq_error code);

/* datagrams.c */

void datagrams_set_callbacks(ngtcp2_callbacks *callbacks);
bool datagrams_send(struct quic_connection *c, const uint8_t *msg, size_t len);
/* Takes the first of c->datagrams off that queue. */
void datagrams_dequeue(struct quic_connection *c, bool was_sent);
void datagrams_forget(struct quic_connection *c);

/* output.c */

/* Sends as much as ngtcp2 allows. Returns 0 or an ngtcp2 error. */
int output_send(struct quic_connection *c);
void output_close(struct quic_connection *c, const ngtcp2_ccerr *error);
/* Reports a datagram with c->contents, and clears those. */
void output_trace(struct quic_connection *c, bool sent, const uint8_t *datagram, size_t len);

/* closing.c: each does nothing to a closed connection, and has `ended` called from the loop. */

void connection_close(struct quic_connection *c, enum doq_error code, const char *why);
/* After an error from ngtcp2. */
void connection_abort(struct quic_connection *c, int result);
/* Gives the owner the last event. */
void connection_report_end(struct quic_connection *c);
const char *doq_error_text(uint64_t code);

#endif
