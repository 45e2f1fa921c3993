/*
 * Thousands of devices, each with libdoc's client and an address of its own, that ask one name.
 *
 *   crowd oscore|edhoc|psk PORT NAME SPREAD_MS ROUND_TRIP_MS TIMEOUT_MS <KEYS
 *
 * KEYS has a line for each device, with its key's fields in hex: secret, salt and ID; private key,
 * credential and the gateway's; or identity and PSK. They start evenly within SPREAD_MS. It prints
 * the milliseconds that each one's lookup took, or "inf".
 */
#include <arpa/inet.h>
#include <doc/doc.h>
#include <err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <time.h>

enum { DEVICES_MAX = 16384, FIELDS_MAX = 3, DATAGRAM_MAX = 1400, TICK_MS = 5 };
#define FIRST_ADDRESS 0x7f020000U /* 127.2.0.0 */

struct device {
    struct doc_bytes fields[FIELDS_MAX];
    struct doc_edhoc_key edhoc_key;
    struct doc_edhoc_state edhoc_state;
    struct doc_client client;
    struct doc_lookup lookup;
    uint8_t slots[2][DOC_SLOT_LEN], buf[256];
    SSL *ssl;
    enum { ASLEEP, SHAKING_HANDS, ASKING, ANSWERED, FAILED } state;
    uint64_t started_ms, took_ms;
};

/* The whole round trip is spent on the way back. */
struct reply {
    STAILQ_ENTRY(reply) link;
    struct device *to;
    uint64_t due_ms;
    size_t len;
    uint8_t bytes[];
};

static STAILQ_HEAD(, reply) replies = STAILQ_HEAD_INITIALIZER(replies);
static struct device devices[DEVICES_MAX];
static struct sockaddr_in gateway = { .sin_family = AF_INET };
static const char *kind, *name;
static uint64_t round_trip_ms, timeout_ms;
static SSL_CTX *dtls;
static int fd;

static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

union packet_info {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static void send_from(const struct device *device, const uint8_t *datagram, size_t len)
{
    struct in_pktinfo info = { .ipi_spec_dst.s_addr =
                                   htonl(FIRST_ADDRESS + (uint32_t)(device - devices)) };
    union packet_info control = { .header = { .cmsg_len = CMSG_LEN(sizeof info),
                                              .cmsg_level = IPPROTO_IP,
                                              .cmsg_type = IP_PKTINFO } };
    struct msghdr message = { .msg_name = &gateway,
                              .msg_namelen = sizeof gateway,
                              .msg_iov = &(struct iovec){ (void *)datagram, len },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control };

    memcpy(CMSG_DATA(&control.header), &info, sizeof info);
    if (sendmsg(fd, &message, 0) < 0)
        err(1, "cannot send");
}

static void read_socket(void)
{
    uint8_t datagram[DATAGRAM_MAX];
    union packet_info control;
    struct in_pktinfo info;
    struct msghdr message = { .msg_iov = &(struct iovec){ datagram, sizeof datagram },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control };

    for (ssize_t len; (len = recvmsg(fd, &message, MSG_DONTWAIT)) > 0;) {
        struct reply *reply = malloc(sizeof *reply + (size_t)len);

        if (!reply)
            err(1, "malloc");
        memcpy(&info, CMSG_DATA(&control.header), sizeof info);
        reply->to = &devices[(ntohl(info.ipi_addr.s_addr) - FIRST_ADDRESS) % DEVICES_MAX];
        reply->due_ms = now_ms() + round_trip_ms;
        reply->len = (size_t)len;
        memcpy(reply->bytes, datagram, reply->len);
        STAILQ_INSERT_TAIL(&replies, reply, link);
    }
}

static bool give_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    return getrandom(out, len, 0) == (ssize_t)len;
}

static bool load_slot(void *user, unsigned slot, uint8_t *out)
{
    return memcpy(out, ((struct device *)user)->slots[slot], DOC_SLOT_LEN);
}

static bool save_slot(void *user, unsigned slot, const uint8_t *bytes)
{
    return memcpy(((struct device *)user)->slots[slot], bytes, DOC_SLOT_LEN);
}

static unsigned give_psk(SSL *ssl, const char *hint, char *identity, unsigned identity_cap,
                         unsigned char *key, unsigned key_cap)
{
    const struct doc_bytes *fields = ((struct device *)SSL_get_app_data(ssl))->fields;

    (void)hint;
    (void)key_cap;
    (void)snprintf(identity, identity_cap, "%.*s", (int)fields[0].len,
                   (const char *)fields[0].data);
    memcpy(key, fields[1].data, fields[1].len);
    return (unsigned)fields[1].len;
}

static void ask(struct device *device)
{
    const struct doc_bytes *fields = device->fields;
    struct doc_key key = { fields[0], fields[1], fields[2], { "", 0 }, { NULL, 0 } };
    struct doc_config config = { .port = { give_random, load_slot, save_slot, device } };

    device->edhoc_key = (struct doc_edhoc_key){ fields[0], fields[1], fields[2] };
    if (strcmp(kind, "oscore") == 0) {
        config.key = &key;
    } else if (strcmp(kind, "edhoc") == 0) {
        config.edhoc_key = &device->edhoc_key;
        config.edhoc_state = &device->edhoc_state;
    } else {
        config.without_oscore = true;
    }
    if (doc_client_init(&device->client, &config) != DOC_OK ||
        doc_lookup_start(&device->client, &device->lookup, now_ms(), name, DOC_TYPE_A, device->buf,
                         sizeof device->buf) != DOC_OK)
        errx(1, "cannot start a lookup");
    device->state = ASKING;
}

static void wake(struct device *device)
{
    device->started_ms = now_ms();
    if (strcmp(kind, "psk") != 0) {
        ask(device);
        return;
    }
    device->ssl = SSL_new(dtls);
    SSL_set_bio(device->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_app_data(device->ssl, device);
    SSL_set_mtu(device->ssl, DATAGRAM_MAX);
    SSL_set_connect_state(device->ssl);
    device->state = SHAKING_HANDS;
}

static void send_records(const struct device *device)
{
    uint8_t datagram[DATAGRAM_MAX];
    int len = BIO_read(SSL_get_wbio(device->ssl), datagram, sizeof datagram);

    if (len > 0)
        send_from(device, datagram, (size_t)len);
}

static void run_client(struct device *device)
{
    const uint8_t *datagram;
    struct doc_answer answer;

    for (size_t len; (len = doc_client_poll(&device->client, now_ms(), &datagram));) {
        if (device->ssl && SSL_write(device->ssl, datagram, (int)len) > 0)
            send_records(device);
        else if (!device->ssl)
            send_from(device, datagram, len);
    }

    enum doc_status status = doc_lookup_result(&device->lookup, &answer);

    if (status != DOC_AGAIN)
        device->state = status == DOC_OK ? ANSWERED : FAILED;
}

static void run(struct device *device)
{
    if (device->state == SHAKING_HANDS) {
        DTLSv1_handle_timeout(device->ssl);
        if (SSL_do_handshake(device->ssl) == 1)
            ask(device);
        send_records(device);
    }
    if (device->state == ASKING)
        run_client(device);
    device->took_ms = now_ms() - device->started_ms;
    if (device->took_ms > timeout_ms)
        device->state = FAILED;
}

static bool is_busy(const struct device *device)
{
    return device->state == SHAKING_HANDS || device->state == ASKING;
}

static void deliver(struct reply *reply)
{
    struct device *device = reply->to;
    uint8_t record[DATAGRAM_MAX];
    int len;

    if (!is_busy(device))
        return;
    if (!device->ssl) {
        (void)doc_client_receive(&device->client, now_ms(), reply->bytes, reply->len);
    } else {
        BIO_write(SSL_get_rbio(device->ssl), reply->bytes, (int)reply->len);
        while (device->state == ASKING && (len = SSL_read(device->ssl, record, sizeof record)) > 0)
            (void)doc_client_receive(&device->client, now_ms(), record, (size_t)len);
    }
    run(device);
}

static bool is_due(const struct device *device, uint64_t now)
{
    struct timeval left;

    if (now - device->started_ms > timeout_ms)
        return true;
    if (device->state == ASKING)
        return doc_client_deadline_ms(&device->client) <= now;
    return DTLSv1_get_timeout(device->ssl, &left) && left.tv_sec == 0 && left.tv_usec == 0;
}

/* Returns whether any device is still to finish. */
static bool tick(size_t count, uint64_t began_ms, uint64_t spread_ms)
{
    uint64_t now = now_ms();
    bool goes_on = false;

    for (size_t i = 0; i < count; i++) {
        struct device *device = &devices[i];
        bool wakes = device->state == ASLEEP && now >= began_ms + spread_ms * i / count;

        if (wakes) {
            wake(device);
            device->started_ms = began_ms + spread_ms * i / count;
        }
        if (wakes || (is_busy(device) && is_due(device, now))) {
            run(device);
            read_socket();
        }
        goes_on |= device->state == ASLEEP || is_busy(device);
    }
    return goes_on;
}

static size_t read_keys(void)
{
    char line[1024], *rest;
    size_t count = 0;

    for (; count < DEVICES_MAX && fgets(line, sizeof line, stdin); count++) {
        const char *word = strtok_r(line, " \n", &rest);

        for (size_t i = 0; word && i < FIELDS_MAX; i++, word = strtok_r(NULL, " \n", &rest)) {
            long len = 0;

            devices[count].fields[i].data = OPENSSL_hexstr2buf(word, &len);
            devices[count].fields[i].len = (size_t)len;
        }
    }
    return count;
}

static void set_up(uint16_t port)
{
    gateway.sin_port = htons(port);
    gateway.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &(int){ 1 }, sizeof(int)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 4 << 20 }, sizeof(int)) != 0)
        err(1, "socket");
    dtls = SSL_CTX_new(DTLS_client_method());
    SSL_CTX_set_options(dtls, SSL_OP_NO_QUERY_MTU);
    SSL_CTX_set_psk_client_callback(dtls, give_psk);
}

int main(int argc, char **argv)
{
    if (argc != 7)
        errx(2, "the usage is at the top of crowd.c");
    kind = argv[1];
    name = argv[3];
    round_trip_ms = strtoull(argv[5], NULL, 10);
    timeout_ms = strtoull(argv[6], NULL, 10);
    set_up((uint16_t)strtoul(argv[2], NULL, 10));

    size_t count = read_keys();
    uint64_t began_ms = now_ms(), spread_ms = strtoull(argv[4], NULL, 10);

    while (tick(count, began_ms, spread_ms)) {
        uint64_t next_tick_ms = now_ms() + TICK_MS;

        for (struct reply *reply; now_ms() < next_tick_ms; read_socket()) {
            if ((reply = STAILQ_FIRST(&replies)) && reply->due_ms <= now_ms()) {
                STAILQ_REMOVE_HEAD(&replies, link);
                deliver(reply);
                free(reply);
            } else {
                poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 1);
            }
        }
    }
    for (size_t i = 0; i < count; i++)
        if (devices[i].state == ANSWERED)
            printf("%llu\n", (unsigned long long)devices[i].took_ms);
        else
            puts("inf");
    return 0;
}
