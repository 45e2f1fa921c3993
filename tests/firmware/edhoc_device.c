/*
 * libdoc with an EDHOC key and no storage, on a host's UDP socket: edhoc_device PORT.
 * The names on a line of input are looked up side by side, and their addresses, or the numbers of
 * their statuses, make a line of output. A line "+SECONDS" moves the clock.
 */
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "sensor.device.h"

enum { NAMES_MAX = 4 };

static struct doc_client client;
static struct doc_lookup lookups[NAMES_MAX];
static uint64_t skipped_ms;

static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return skipped_ms + (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static bool draw_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    return getrandom(out, len, 0) == (ssize_t)len;
}

static void run_until_idle(int fd)
{
    for (;;) {
        uint64_t now = now_ms();
        const uint8_t *datagram;
        uint8_t received[1280];

        for (size_t len; (len = doc_client_poll(&client, now, &datagram)) > 0;)
            send(fd, datagram, len, 0);
        if (doc_client_deadline_ms(&client) == UINT64_MAX)
            return;
        poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)(doc_client_deadline_ms(&client) - now));
        ssize_t len = recv(fd, received, sizeof received, MSG_DONTWAIT);
        if (len > 0)
            doc_client_receive(&client, now_ms(), received, (size_t)len);
    }
}

static void print_result(const struct doc_lookup *lookup)
{
    struct doc_answer answer;
    uint8_t a[4];
    enum doc_status status = doc_lookup_result(lookup, &answer);

    if (status == DOC_OK)
        status = doc_answer_next(&answer, a, sizeof a, NULL);
    if (status == DOC_OK)
        printf("%d.%d.%d.%d ", a[0], a[1], a[2], a[3]);
    else
        printf("%d ", (int)status);
}

static void look_up(int fd, char *line)
{
    static uint8_t buffers[NAMES_MAX][160];
    size_t count = 0;

    for (char *name = strtok(line, " \n"); name && count < NAMES_MAX; name = strtok(NULL, " \n")) {
        doc_lookup_start(&client, &lookups[count], now_ms(), name, DOC_TYPE_A, buffers[count],
                         sizeof buffers[count]);
        count++;
    }
    run_until_idle(fd);
    for (size_t i = 0; i < count; i++)
        print_result(&lookups[i]);
}

int main(int argc, char **argv)
{
    static struct doc_edhoc_state state;
    const struct doc_config config = { .port.random = draw_random,
                                       .edhoc_key = &sensor_key,
                                       .edhoc_state = &state,
                                       .ack_timeout_ms = 1000,
                                       .timeout_ms = 20000 };
    struct sockaddr_in server = { .sin_family = AF_INET,
                                  .sin_port =
                                      htons(argc > 1 ? (uint16_t)strtoul(argv[1], NULL, 10) : 0),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    enum doc_status status = doc_client_init(&client, &config);
    char line[256];

    if (status != DOC_OK)
        return (int)status;
    if (connect(fd, (struct sockaddr *)&server, sizeof server) != 0)
        return 100;
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] == '+')
            skipped_ms += 1000 * strtoull(line, NULL, 10);
        else
            look_up(fd, line);
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
