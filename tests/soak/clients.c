/*
 * clients PORT TALLY COUNT ROW: looks up names of the zone through every listener of the docd that
 * has this DNS port and $DOCD_RUNTIME_DIR, and checks each answer. The outcomes are added up in a
 * ROW of the file TALLY, which several of these programs share, until it has COUNT in all.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netdb.h>
#include <nss.h>
#include <pthread.h>
#include <resolv.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "zone.h"

enum { CLIENTS = 96, POPULAR_NAMES = 500, STALE_TTL_S = 30, PATIENCE_S = 60 };
enum outcome { RIGHT, FAILED, UNANSWERED, WRONG, OUTCOMES };
enum way { UDP, TCP, VARLINK, NSS, WAYS };

struct tally {
    _Atomic uint32_t started, outcomes[][WAYS][OUTCOMES];
};

struct lookup {
    uint32_t number;
    bool ipv6;
    char name[32];
    uint64_t seen; /* a bit for each address; all of them after one that is wrong */
};

static struct tally *tally;
static uint32_t total, row;
static uint16_t port;

static void see_address(struct lookup *lookup, const uint8_t *address, size_t len)
{
    uint8_t right[16];
    unsigned index = len ? address[len - 1] % 64 : 0;
    bool is_right = zone_address(right, lookup->number, lookup->ipv6, index) == len &&
                    memcmp(right, address, len) == 0 && !(lookup->seen >> index & 1);

    lookup->seen |= is_right ? UINT64_C(1) << index : UINT64_MAX;
}

static enum outcome judge(const struct lookup *lookup, bool exists)
{
    uint64_t all = (UINT64_C(1) << zone_address_count(lookup->number, lookup->ipv6)) - 1;

    return lookup->seen == all && exists == zone_has(lookup->number) ? RIGHT : WRONG;
}

static enum outcome judge_message(struct lookup *lookup, const uint8_t *reply, int len)
{
    ns_msg message;
    ns_rr record;

    if (ns_initparse(reply, len, &message) != 0 || ns_parserr(&message, ns_s_qd, 0, &record) != 0 ||
        strcmp(ns_rr_name(record), lookup->name) != 0)
        return WRONG;
    if (ns_msg_getflag(message, ns_f_rcode) == ns_r_servfail)
        return FAILED;
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
        if (ns_parserr(&message, ns_s_an, i, &record) != 0 ||
            (record.ttl > zone_ttl(lookup->number) && record.ttl != STALE_TTL_S))
            return WRONG;
        if (i > 0 || !zone_is_alias(lookup->number))
            see_address(lookup, record.rdata, record.rdlength);
    }
    return judge(lookup, ns_msg_getflag(message, ns_f_rcode) != ns_r_nxdomain);
}

static enum outcome ask_dns(struct lookup *lookup, int fd, bool tcp)
{
    const uint8_t type = lookup->ipv6 ? ns_t_aaaa : ns_t_a;
    const uint8_t tail[] = { 0, type, 0, ns_c_in, 0, 0, ns_t_opt, 8, 0, 0, 0, 0, 0, 0, 0 };
    uint8_t frame[2048] = { 0, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1 }, *message = frame + 2;
    uint8_t *start = tcp ? frame : message, *end = message + NS_HFIXEDSZ;

    end += dn_comp(lookup->name, end, NS_MAXCDNAME, NULL, NULL);
    end = mempcpy(end, tail, sizeof tail);
    frame[1] = (uint8_t)(end - message);
    if (send(fd, start, (size_t)(end - start), MSG_NOSIGNAL) < 0 ||
        (tcp && recv(fd, frame, 2, MSG_WAITALL) != 2))
        return UNANSWERED;
    size_t cap = sizeof frame - 2;
    if (tcp && ns_get16(frame) < cap)
        cap = ns_get16(frame);
    ssize_t len = recv(fd, message, cap, MSG_WAITALL);

    return len > 0 ? judge_message(lookup, message, (int)len) : UNANSWERED;
}

static enum outcome judge_json(struct lookup *lookup, char *reply)
{
    static const char key[] = "\"address\":[";
    bool exists = !strstr(reply, "\"rcode\":3");

    if (exists && strstr(reply, "\"error\"") && !strstr(reply, "NoSuchResourceRecord"))
        return FAILED;
    for (char *at = reply; (at = strstr(at, key));) {
        uint8_t address[16];
        size_t len = 0;

        for (at += sizeof key - 2; *at != ']' && len < sizeof address;)
            address[len++] = (uint8_t)strtoul(at + 1, &at, 10);
        see_address(lookup, address, len);
    }
    return judge(lookup, exists);
}

static enum outcome ask_varlink(struct lookup *lookup, int fd)
{
    char text[8192];
    int call_len = snprintf(text, sizeof text,
                            "{\"method\":\"io.systemd.Resolve.ResolveHostname\","
                            "\"parameters\":{\"name\":\"%s\",\"family\":%d}}",
                            lookup->name, lookup->ipv6 ? AF_INET6 : AF_INET);
    ssize_t got = send(fd, text, (size_t)call_len + 1, MSG_NOSIGNAL);

    for (size_t len = 0; got > 0; len += (size_t)got) {
        if (len > 0 && text[len - 1] == '\0')
            return judge_json(lookup, text);
        got = recv(fd, text + len, sizeof text - len, 0);
    }
    return UNANSWERED;
}

static enum outcome ask_nss(struct lookup *lookup)
{
    struct hostent entry, *found = NULL;
    char buffer[4096];
    int cause = 0;

    gethostbyname2_r(lookup->name, lookup->ipv6 ? AF_INET6 : AF_INET, &entry, buffer, sizeof buffer,
                     &found, &cause);
    if (!found && cause != HOST_NOT_FOUND && cause != NO_DATA)
        return FAILED;
    for (size_t i = 0; found && found->h_addr_list[i]; i++)
        see_address(lookup, (const uint8_t *)found->h_addr_list[i], (size_t)found->h_length);
    return judge(lookup, found || cause == NO_DATA);
}

static int connect_by(enum way way)
{
    struct sockaddr_in inet = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    struct sockaddr_un local = { .sun_family = AF_UNIX };
    struct timeval patience = { .tv_sec = PATIENCE_S };
    int fd = socket(way == VARLINK ? AF_UNIX : AF_INET, way == UDP ? SOCK_DGRAM : SOCK_STREAM, 0);

    (void)snprintf(local.sun_path, sizeof local.sun_path, "%s/io.docd", getenv("DOCD_RUNTIME_DIR"));
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        (way == VARLINK ? connect(fd, (struct sockaddr *)&local, sizeof local)
                        : connect(fd, (struct sockaddr *)&inet, sizeof inet)) != 0)
        err(1, "connecting");
    return fd;
}

static struct lookup draw_lookup(unsigned short seed[3])
{
    uint32_t names = nrand48(seed) % 2 ? POPULAR_NAMES : ZONE_NAMES;
    struct lookup lookup = { .number = (uint32_t)nrand48(seed) % names };

    lookup.ipv6 = nrand48(seed) % 2;
    (void)snprintf(lookup.name, sizeof lookup.name, "n%u.test", (unsigned)lookup.number);
    return lookup;
}

static void *run_client(void *argument)
{
    static const enum way ways[] = { UDP, UDP, UDP, UDP, UDP, TCP, VARLINK, NSS };
    static const char *const names[] = { "right", "failed", "unanswered", "wrong" };
    unsigned short index = *(unsigned short *)argument, seed[3] = { 0, index, port };
    enum way way = ways[index % (sizeof ways / sizeof ways[0])];
    int fd = -1;

    for (unsigned done = 0; tally->started++ < total; done++) {
        struct lookup lookup = draw_lookup(seed);

        if (way != NSS && done % 100 == 0) { /* connections come and go too */
            if (fd >= 0)
                close(fd);
            fd = connect_by(way);
        }
        time_t start = time(NULL);
        enum outcome outcome = way == NSS       ? ask_nss(&lookup)
                               : way == VARLINK ? ask_varlink(&lookup, fd)
                                                : ask_dns(&lookup, fd, way == TCP);
        if (zone_is_dead(lookup.number) && outcome != UNANSWERED)
            outcome = outcome == FAILED ? RIGHT : WRONG;
        if (outcome != RIGHT)
            warnx("row %u, way %d, %s, IPv%d: %s after %d s", (unsigned)row, way, lookup.name,
                  lookup.ipv6 ? 6 : 4, names[outcome], (int)(time(NULL) - start));
        tally->outcomes[row][way][outcome]++;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[CLIENTS];
    unsigned short indexes[CLIENTS];

    if (argc != 5 || !getenv("DOCD_RUNTIME_DIR"))
        errx(2, "usage: DOCD_RUNTIME_DIR=FOLDER clients PORT TALLY COUNT ROW");
    port = (uint16_t)strtoul(argv[1], NULL, 10);
    total = (uint32_t)strtoul(argv[3], NULL, 10);
    row = (uint32_t)strtoul(argv[4], NULL, 10);
    int fd = open(argv[2], O_RDWR);
    size_t size = sizeof *tally + (row + 1) * sizeof tally->outcomes[0];
    tally = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (tally == MAP_FAILED || __nss_configure_lookup("hosts", "doc") != 0)
        err(1, "%s", argv[2]);
    for (unsigned i = 0; i < CLIENTS; i++) {
        indexes[i] = (unsigned short)i;
        if (pthread_create(&threads[i], NULL, run_client, &indexes[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (unsigned i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
