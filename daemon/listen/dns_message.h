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
    bool has_edns, dnssec_ok;
    uint16_t udp_size; /* the most that a reply over UDP may take */
    /* Not NOERROR: do not ask the resolver, and write the reply without an answer. */
    enum doc_dns_rcode refusal;
};

/* False for what deserves no DNS reply at all: less than a header, or a response. */
bool client_query_parse(struct client_query *client, const uint8_t *msg, size_t len);

/* The resolver's query for it. The caller adds the callback. */
struct query client_query_to_query(const struct client_query *client);
/* Says who asks, for a client that is known by its address. */
void query_set_client(struct query *query, const struct address *from);

/*
 * The reply with the client's ID, spelling, RD and CD, AD only if it asked, and OPT if it sent one.
 * `answer` is a resolver's message, or NULL for the refusal. What does not fit cap, at least 512,
 * sets TC. Returns the length.
 */
size_t client_query_reply(const struct client_query *client, const uint8_t *answer,
                          size_t answer_len, uint8_t *out, size_t cap);

#endif
