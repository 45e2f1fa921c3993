/* server PORT: serves the zone over UDP on 127.0.0.1, like a recursive resolver. */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>

#include "zone.h"

enum { QUERY_MAX = 512, POINTER = 0xc0, SOA_TTL_S = 5, OPT_LEN = 11, UDP_SIZE = 1232 };

/* Appends a record whose owner is at an offset, and counts it in the header. */
static uint8_t *put_record(uint8_t *message, uint8_t *at, size_t owner, ns_type type, uint32_t ttl,
                           const uint8_t *data, size_t len)
{
    message[type == ns_t_soa ? 9 : 7]++;
    NS_PUT16(POINTER << 8 | owner, at);
    NS_PUT16(type, at);
    NS_PUT16(ns_c_in, at);
    NS_PUT32(ttl, at);
    NS_PUT16(len, at);
    memcpy(at, data, len);
    return at + len;
}

static bool is_withheld(uint32_t number)
{
    static time_t first_asked[ZONE_NAMES / ZONE_RARE];
    time_t *first = &first_asked[number % ZONE_NAMES / ZONE_RARE];

    if (!zone_is_slow(number))
        return zone_is_dead(number);
    if (!*first)
        *first = time(NULL);
    return time(NULL) <= *first + 1;
}

/* Turns a query into its reply, and returns the length. */
static size_t answer(uint8_t *message, uint32_t number)
{
    static const uint8_t target[] = { 4, 'h', 'o', 's', 't', POINTER, NS_HFIXEDSZ };
    static const uint8_t soa[22] = { [21] = SOA_TTL_S };
    static const uint8_t opt[OPT_LEN] = { 0, 0, ns_t_opt, UDP_SIZE >> 8, UDP_SIZE & 0xff };
    const char *name = (const char *)message + NS_HFIXEDSZ;
    uint32_t ttl = zone_ttl(number);
    uint8_t *at = message + NS_HFIXEDSZ + strlen(name) + 1 + NS_QFIXEDSZ, address[16];
    ns_type type = at[-3];
    unsigned count = zone_address_count(number, type == ns_t_aaaa);
    size_t owner = NS_HFIXEDSZ;

    message[2] |= 0x80;
    message[3] = 0x80 | (zone_has(number) ? ns_r_noerror : ns_r_nxdomain);
    if (zone_is_alias(number)) {
        at = put_record(message, at, owner, ns_t_cname, ttl, target, sizeof target);
        owner = (size_t)(at - message) - sizeof target;
    }
    for (unsigned i = 0; i < count; i++) {
        size_t len = zone_address(address, number, type == ns_t_aaaa, i);

        at = put_record(message, at, owner, type, ttl, address, len);
    }
    if (count == 0)
        at = put_record(message, at, owner + 1 + (size_t)name[0], ns_t_soa, SOA_TTL_S, soa,
                        sizeof soa);
    message[11] = 1;
    memcpy(at, opt, OPT_LEN);
    return (size_t)(at - message) + OPT_LEN;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (argc != 2)
        errx(2, "usage: server PORT");
    address.sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10));
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "port %s", argv[1]);
    for (;;) {
        uint8_t message[QUERY_MAX + UDP_SIZE] = { 0 };
        socklen_t len = sizeof address;

        if (recvfrom(fd, message, QUERY_MAX, 0, (struct sockaddr *)&address, &len) <= NS_HFIXEDSZ)
            continue;
        uint32_t number = (uint32_t)strtoul((char *)message + NS_HFIXEDSZ + 2, NULL, 10);

        if (!is_withheld(number))
            sendto(fd, message, answer(message, number), 0, (struct sockaddr *)&address, len);
    }
}
