/* IP addresses with ports, and networks. */
#ifndef DOCD_ADDRESS_H
#define DOCD_ADDRESS_H

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "daemon/base/base.h"

enum { ADDRESS_TEXT_MAX = 80, ADDRESS_KEY_LEN = 22 };

/* sa.sa_family is AF_UNSPEC in a zeroed one. */
struct address {
    union {
        struct sockaddr sa;
        struct sockaddr_in in;
        struct sockaddr_in6 in6;
    };
    char zone[IF_NAMESIZE]; /* from address_parse: the interface, if the text named one */
};

/* IPv4 networks are kept in their IPv4-mapped form. */
struct network {
    uint8_t bytes[16];
    uint8_t prefix_len;
};

/*
 * "192.0.2.1", "2001:db8::1" or "fe80::1%eth0". It never looks a name up. An interface that is not
 * there gives a scope that the kernel has no route for.
 */
bool address_parse(struct address *out, const char *text, uint16_t port);
/* Takes the scope from the zone's interface as it is now. Returns whether that changed it. */
bool address_follow_zone(struct address *address);
bool address_zone_is_absent(const struct address *address);
/* From 4 or 16 bytes. */
struct address address_from_bytes(const uint8_t *bytes, size_t len, uint16_t port);
/* "192.0.2.1:53" or "[2001:db8::1]:53"; returns out. */
const char *address_format(const struct address *address, char out[ADDRESS_TEXT_MAX]);
socklen_t address_len(const struct address *address);
uint16_t address_port(const struct address *address);
/* Whether a server can have it. An IPv4-mapped address is not one. */
bool address_is_unicast(const struct address *address);

/* These treat an IPv4-mapped address as the IPv4 one. The key is 16 address bytes, port, scope. */
void address_key(const struct address *address, uint8_t out[ADDRESS_KEY_LEN]);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);
bool address_is_link_local(const struct address *address);

/* "10.0.0.0/8", "fd00::/8", or one address. */
bool network_parse(struct network *out, const char *text);
bool network_is_ipv4(const struct network *network);
/* As network_parse reads it; returns out. */
const char *network_format(const struct network *network, char out[ADDRESS_TEXT_MAX]);
bool networks_contain(const struct network *networks, size_t count, const struct address *address);

#endif
