/* Between a client's DNS message and the resolver, for every listener that takes DNS messages. */
#ifndef DOCD_LISTEN_DNS_MESSAGE_H
#define DOCD_LISTEN_DNS_MESSAGE_H

#include "daemon/resolve/resolver.h"

/* Larger datagrams risk being fragmented, so larger answers go over TCP. */
enum { CLIENT_UDP_SIZE_MAX = 1232 };

struct client_query {
    uint16_t id, flags;
    bool has_question;
    struct doc_dns_question question; /* in the client's own letter case */
    bool has_edns, dnssec_ok, is_padded;
    bool is_device;    /* it asks over an encrypted listener, which sets this */
    uint16_t len;      /* of its message */
    uint16_t udp_size; /* the most that a reply over UDP may take */
    /* Not NOERROR: do not ask the resolver, and write the reply without an answer. */
    enum doc_dns_rcode refusal;
    enum ede_code refusal_ede;
};

/* False for what deserves no DNS reply at all: less than a header, or a response. */
bool client_query_parse(struct client_query *client, const uint8_t *msg, size_t len);
void client_query_refuse(struct client_query *client, enum doc_dns_rcode rcode, enum ede_code ede);
/* Whether one reply would do for both. */
bool client_query_equal(const struct client_query *a, const struct client_query *b);

/* The resolver's query for it. The caller adds the callback. */
struct query client_query_to_query(const struct client_query *client);
/* Says who asks, for a client that is known by its address. */
void query_set_client(struct query *query, const struct address *from);

/*
 * The reply with the client's ID, spelling, RD and CD, AD only if it asked, and OPT with any
 * Extended DNS Error if it sent one. An answer that does not fit `room`, which then must be 512 or
 * more, is cut and has TC. With no answer it is the refusal, or else TC alone, and may exceed
 * `room` but not 512 bytes. Returns the length.
 */
size_t client_query_reply(const struct client_query *client, const struct answer *answer,
                          uint8_t *out, size_t room);

#endif
