/* An lwIP program that knows nothing of libdoc. It reads lines of "CALL NAME". */
#include <lwip/netdb.h>
#include <stdio.h>
#include <string.h>

#include "start.h"

static void print_address(int family, const void *address)
{
    char text[64];

    puts(address ? inet_ntop(family, address, text, sizeof text) : "failed");
}

static void call_getaddrinfo(const char *name, int family)
{
    struct addrinfo *found = NULL;

    if (getaddrinfo(name, "443", &(struct addrinfo){ .ai_family = family }, &found) != 0)
        print_address(family, NULL);
    else if (found->ai_family == AF_INET)
        print_address(AF_INET, &((struct sockaddr_in *)found->ai_addr)->sin_addr);
#if LWIP_IPV6
    else
        print_address(AF_INET6, &((struct sockaddr_in6 *)found->ai_addr)->sin6_addr);
#endif
    freeaddrinfo(found);
}

int main(int argc, char **argv)
{
    char call[16], name[256];

    start(argc, argv);
    while (scanf("%15s %255s", call, name) == 2) {
        if (strcmp(call, "gethostbyname") == 0) {
            const struct hostent *host = gethostbyname(name);

            print_address(AF_INET, host ? host->h_addr_list[0] : NULL);
        } else {
            call_getaddrinfo(name, call[0] == '4'   ? AF_INET
                                   : call[0] == '6' ? AF_INET6
                                                    : AF_UNSPEC);
        }
        fflush(stdout);
    }
}
