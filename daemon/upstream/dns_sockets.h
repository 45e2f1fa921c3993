/*
 * The sockets of one c-ares channel, watched by the loop and counted. c-ares is told of a nominal
 * server while they connect to the real one, since no two of its versions take a link-local address
 * with its interface in the same way.
 */
#ifndef DOCD_UPSTREAM_DNS_SOCKETS_H
#define DOCD_UPSTREAM_DNS_SOCKETS_H

/* The successors of the calls that we use are missing from c-ares 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <sys/queue.h>

#include "daemon/base/address.h"
#include "daemon/base/traffic.h"
#include "daemon/upstream/dns_disguise.h"

enum { DNS_QUERY_MAX = 512 };

struct dns_sockets {
    /* The owner sets these. */
    struct address server, nominal_server;
    struct disguise disguise;
    struct traffic *traffic;
    unsigned first_tries_due; /* any datagram beyond these is a retransmission */
    void (*on_ready)(void *user, ares_socket_t read_fd, ares_socket_t write_fd);
    trace_fn *on_trace;
    void *user;

    LIST_HEAD(, dns_socket) open;
    int last_errno;
};

/* For c-ares, with a struct dns_sockets as their user data. */
extern const struct ares_socket_functions dns_socket_functions;
void dns_sockets_set_state(void *user, ares_socket_t fd, int readable, int writable);

/* From within a result callback: the datagram that c-ares is working on, or NULL. */
const uint8_t *dns_sockets_datagram(size_t *len);

#endif
