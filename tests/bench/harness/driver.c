/*
 * The parts of the benchmarks for which Python is too slow.
 *
 *   driver echo HOST                       sends each datagram on port 53 back, as a DNS response
 *   driver ask HOST PORT WINDOW            sends the datagrams of stdin, WINDOW at a time, and
 *                                          writes the replies; each has its length in two bytes
 *   driver getaddrinfo SERVICE NAME COUNT  prints the processor time of one call, in seconds
 */
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>
#include <nss.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DATAGRAM_MAX = 2048, QUEUE_BYTES = 1 << 20, PATIENCE_S = 10, WARM_UP_CALLS = 200 };

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static int open_socket(const char *host, int port, bool is_server)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons((uint16_t)port) };
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0 || inet_pton(AF_INET, host, &address.sin_addr) != 1 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ QUEUE_BYTES }, sizeof(int)) != 0 ||
        (is_server ? bind : connect)(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "%s", host);
    return fd;
}

static void echo(int fd)
{
    uint8_t datagram[DATAGRAM_MAX];
    struct sockaddr_in from;
    socklen_t from_len = sizeof from;
    ssize_t len;

    while ((len = recvfrom(fd, datagram, sizeof datagram, 0, (struct sockaddr *)&from, &from_len)) >
           2) {
        datagram[2] |= 0x80;
        sendto(fd, datagram, (size_t)len, 0, (struct sockaddr *)&from, from_len);
    }
}

static bool send_next(int fd)
{
    uint8_t datagram[DATAGRAM_MAX];
    uint16_t len;

    if (fread(&len, sizeof len, 1, stdin) != 1)
        return false;
    if (len > sizeof datagram || fread(datagram, len, 1, stdin) != 1 ||
        send(fd, datagram, len, 0) < 0)
        err(1, "cannot send");
    return true;
}

static void ask(int fd, int window)
{
    uint8_t reply[DATAGRAM_MAX];

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ PATIENCE_S, 0 },
               sizeof(struct timeval));
    for (int open = 0;; open--) {
        while (open < window && send_next(fd))
            open++;
        if (open == 0)
            return;
        ssize_t len = recv(fd, reply, sizeof reply, 0);

        if (len <= 0 || fwrite(&(uint16_t){ (uint16_t)len }, sizeof(uint16_t), 1, stdout) != 1 ||
            fwrite(reply, (size_t)len, 1, stdout) != 1)
            err(1, "%d replies are missing", open);
    }
}

static double time_lookups(const char *name, int count)
{
    const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    clock_t start = clock();

    for (int i = 0; i < count; i++) {
        struct addrinfo *result;
        int status = getaddrinfo(name, NULL, &hints, &result);

        if (status != 0)
            errx(1, "%s: %s", name, gai_strerror(status));
        freeaddrinfo(result);
    }
    return (double)(clock() - start) / CLOCKS_PER_SEC / count;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "echo") == 0) {
        echo(open_socket(argv[2], 53, true));
    } else if (argc == 5 && strcmp(argv[1], "ask") == 0) {
        ask(open_socket(argv[2], number(argv[3]), false), number(argv[4]));
    } else if (argc == 5 && strcmp(argv[1], "getaddrinfo") == 0) {
        /* Choosing a service also makes the C library pass nscd by. */
        if (strcmp(argv[2], "nscd") != 0)
            __nss_configure_lookup("hosts", argv[2]);
        time_lookups(argv[3], WARM_UP_CALLS);
        printf("%g\n", time_lookups(argv[3], number(argv[4])));
    } else {
        errx(2, "the usage is at the top of driver.c");
    }
    return 0;
}
