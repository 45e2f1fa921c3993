/* Whether docd has its ports, and whether programs that bypass NSS are sent to them. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "docctl/checks.h"

#define RESOLV_CONF "/etc/resolv.conf"

enum { DNS_PORT = 53, NAMESERVERS_MAX = 3 }; /* the C library reads no more */

/* 0, or the errno that stands against binding it. */
static int try_bind(const struct address *address, int type)
{
    int on = 1;
    int fd = socket(address->sa.sa_family, type | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return errno;
    if (type == SOCK_STREAM)
        (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    int cause = bind(fd, &address->sa, address_len(address)) == 0 ? 0 : errno;
    close(fd);
    return cause;
}

static bool is_wildcard(const struct uri *uri)
{
    if (uri->address.sa.sa_family == AF_INET)
        return uri->address.in.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&uri->address.in6.sin6_addr);
}

static bool serves(const struct uri *listener, const struct address *server)
{
    struct address any_port = *server;

    if (!is_wildcard(listener))
        return address_equal(&listener->address, server);
    any_port.in.sin_port = 0; /* it is in the same place for IPv6 */
    return (listener->address.sa.sa_family == AF_INET6 || server->sa.sa_family == AF_INET) &&
           try_bind(&any_port, SOCK_DGRAM) == 0;
}

/* A listener on port 53 that serves that address, or any if it is NULL. */
static bool find_listener(const struct doctor *doctor, const struct address *server,
                          struct uri *uri)
{
    for (size_t i = 0; doctor_get_listener(doctor, i, uri); i++)
        if (uri->scheme == SCHEME_DNS && uri->port == DNS_PORT && (!server || serves(uri, server)))
            return true;
    return false;
}

static size_t read_nameservers(struct address servers[NAMESERVERS_MAX])
{
    FILE *file = fopen(RESOLV_CONF, "re");
    char line[512];
    char text[ADDRESS_TEXT_MAX];
    size_t count = 0;

    while (file && count < NAMESERVERS_MAX && fgets(line, sizeof line, file))
        if (sscanf(line, "nameserver %79[^ \t\r\n#;]", text) == 1)
            count += address_parse(&servers[count], text, DNS_PORT);
    if (file)
        fclose(file);
    return count > 0 ? count : address_parse(&servers[0], "127.0.0.1", DNS_PORT);
}

static bool find_other_nameserver(const struct doctor *doctor, char text[ADDRESS_TEXT_MAX])
{
    struct address servers[NAMESERVERS_MAX];
    size_t count = read_nameservers(servers);
    struct uri uri;

    for (size_t i = 0; i < count; i++) {
        if (!find_listener(doctor, &servers[i], &uri)) {
            address_format(&servers[i], text);
            return true;
        }
    }
    return false;
}

bool resolv_conf_names_docd(const struct doctor *doctor)
{
    char text[ADDRESS_TEXT_MAX];

    return !find_other_nameserver(doctor, text);
}

void check_resolv_conf(struct doctor *doctor)
{
    char other[ADDRESS_TEXT_MAX];
    char fix[512];
    struct uri uri;

    if (!find_other_nameserver(doctor, other)) {
        finding(doctor, VERDICT_OK, NULL, RESOLV_CONF " names only docd");
        return;
    }
    if (find_listener(doctor, NULL, &uri))
        text_format(fix, sizeof fix, "make \"nameserver %s\" the only server in " RESOLV_CONF,
                    is_wildcard(&uri) ? "127.0.0.1" : uri.host);
    else
        text_format(fix, sizeof fix,
                    "add a [Listen] section with URI=dns://127.0.0.55, and make "
                    "\"nameserver 127.0.0.55\" the only server in " RESOLV_CONF);
    finding(doctor, VERDICT_WARNING, fix,
            "programs that bypass NSS, such as dig and those built with Go or musl, ask %s and "
            "not docd",
            other);
}

static void check_closed(struct doctor *doctor, const struct uri *uri)
{
    int cause = try_bind(&uri->address, SOCK_DGRAM);
    char fix[256];

    if (cause == 0 && (scheme_traits(uri->scheme) & TRAIT_TCP))
        cause = try_bind(&uri->address, SOCK_STREAM);
    text_format(fix, sizeof fix,
                "find it with \"ss -lnptu sport = :%u\" and stop it, or choose "
                "another address under [Listen]; then reload docd",
                uri->port);
    if (cause == EADDRINUSE)
        finding(doctor, VERDICT_PROBLEM, fix, "%s: another program has port %u", uri->text,
                uri->port);
    else if (doctor->daemon.status)
        finding(doctor, VERDICT_PROBLEM, "run \"docctl reload\"; if it stays so, see docd's log",
                "docd could not open %s", uri->text);
    else if (cause == 0)
        finding(doctor, VERDICT_OK, NULL, "%s is free", uri->text);
    else
        finding(doctor, VERDICT_SKIPPED, NULL, "cannot try %s: %s", uri->text, strerror(cause));
}

void check_listeners(struct doctor *doctor)
{
    json_object *running = json_get(doctor->daemon.status, "listeners");
    struct uri uri;

    for (size_t i = 0; doctor_get_listener(doctor, i, &uri); i++) {
        if (json_get_bool(json_at(running, i), "listening"))
            finding(doctor, VERDICT_OK, NULL, "docd listens on %s",
                    field(json_at(running, i), "uri"));
        else if (uri.scheme != SCHEME_VARLINK)
            check_closed(doctor, &uri);
        else if (running)
            finding(doctor, VERDICT_PROBLEM,
                    "stop whatever has it, such as systemd-resolved; then reload docd",
                    "docd could not open %s", field(json_at(running, i), "uri"));
    }
}
