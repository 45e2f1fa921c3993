/*
 * release_device PORT dns|cbor NAME...: prints a line for each name, with its addresses or the
 * number of a status. Its flash is the file "slots" in the current folder. It builds against the
 * first release too, unless WITH_HOSTS is defined.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "key.h"

static struct doc_client client;
static uint8_t buffer[512];
static int fd, flash;

static bool draw(void *user, uint8_t *out, size_t len)
{
    (void)user;
    return getrandom(out, len, 0) == (ssize_t)len;
}

static bool load(void *user, unsigned slot, uint8_t *out)
{
    (void)user;
    return pread(flash, out, DOC_SLOT_LEN, slot * DOC_SLOT_LEN) == DOC_SLOT_LEN;
}

static bool save(void *user, unsigned slot, const uint8_t *bytes)
{
    (void)user;
    return pwrite(flash, bytes, DOC_SLOT_LEN, slot * DOC_SLOT_LEN) == DOC_SLOT_LEN;
}

static uint64_t uptime_ms(void *user)
{
    struct timespec now;

    (void)user;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void transmit(void *user, const uint8_t *datagram, size_t len)
{
    (void)user;
    send(fd, datagram, len, 0);
}

static size_t receive(void *user, uint32_t wait_ms, uint8_t **datagram)
{
    static uint8_t received[1280];
    struct pollfd readable = { fd, POLLIN, 0 };
    ssize_t len = poll(&readable, 1, (int)wait_ms) > 0 ? recv(fd, received, sizeof received, 0) : 0;

    (void)user;
    *datagram = received;
    return len > 0 ? (size_t)len : 0;
}

static const struct doc_link network = { uptime_ms, transmit, receive, NULL };

static void print_address(const uint8_t *bytes, size_t len)
{
    char text[INET6_ADDRSTRLEN];

    printf("%s ", inet_ntop(len == 4 ? AF_INET : AF_INET6, bytes, text, sizeof text));
}

#ifdef WITH_HOSTS
static enum doc_status look_up(const char *name)
{
    struct doc_address found[4];
    size_t count = 4;
    enum doc_status status = doc_resolve_host(&client, &network, name, DOC_IPV4 | DOC_IPV6, buffer,
                                              sizeof buffer, found, &count);

    for (size_t i = 0; status == DOC_OK && i < count; i++)
        print_address(found[i].bytes, found[i].len);
    return status;
}
#else
static enum doc_status look_up(const char *name)
{
    enum doc_status status = DOC_OK;

    for (int i = 0; i < 2 && (status == DOC_OK || status == DOC_NO_DATA); i++) {
        struct doc_answer answer;
        struct doc_record record;
        uint8_t address[16];

        status = doc_resolve(&client, &network, name, i ? DOC_TYPE_A : DOC_TYPE_AAAA, buffer,
                             sizeof buffer, &answer);
        while (doc_answer_next(&answer, address, sizeof address, &record) == DOC_OK)
            print_address(address, record.len);
    }
    return status;
}
#endif

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;

    const struct doc_config config = { .port = { draw, load, save, NULL },
                                       .key = &sensor_key,
                                       .cbor = strcmp(argv[2], "cbor") == 0 };
    const struct sockaddr_in server = { .sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10)),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

    flash = open("slots", O_RDWR | O_CREAT, 0600);
    if (ftruncate(flash, 2 * DOC_SLOT_LEN) != 0)
        return 1;
    fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (connect(fd, (const struct sockaddr *)&server, sizeof server) != 0 ||
        doc_client_init(&client, &config) != DOC_OK)
        return 1;
    for (int i = 3; i < argc; i++) {
        enum doc_status status = look_up(argv[i]);

        if (status != DOC_OK)
            printf("%d", (int)status);
        putchar('\n');
    }
    return 0;
}
