#include "docctl/diagnosis.h"

#include <errno.h>
#include <string.h>

#include "daemon/base/failure.h"
#include "daemon/config/uri.h"
#include "docctl/output.h"

struct evidence {
    enum failure code;
    const char *reason;
    struct uri hop;
    bool has_psk;
    bool was_heard, has_answered; /* since docd began to use it */
};

/* The scheme that people confuse with this one, if the port is its default; or NULL. */
static const char *owner_of_port(const struct uri *hop)
{
    static const enum scheme usual[] = { SCHEME_COAP, SCHEME_COAPS, SCHEME_DNS };

    for (size_t i = 0; hop->port != scheme_default_port(hop->scheme) && i < COUNT_OF(usual); i++)
        if (hop->port == scheme_default_port(usual[i]))
            return scheme_name(usual[i]);
    return NULL;
}

static void explain_rejection(const struct evidence *e, char *out, size_t cap)
{
    if (strstr(e->reason, strerror(ECONNREFUSED)))
        text_format(out, cap,
                    "the host is there, but port %u is closed: check the port in URI=, and that "
                    "the server runs",
                    e->hop.port);
    else if (strstr(e->reason, strerror(EHOSTUNREACH)) || strstr(e->reason, strerror(EACCES)))
        text_format(out, cap,
                    "a firewall rejects port %u, or the host is not there: check those, and the "
                    "address in URI=",
                    e->hop.port);
}

static void explain_silence(const struct evidence *e, char *out, size_t cap)
{
    const char *owner = owner_of_port(&e->hop);

    if (e->has_answered)
        text_format(out, cap,
                    "it answered earlier, so the address and the port were right: check the link, "
                    "firewalls, and that the server runs%s",
                    e->has_psk ? " and still has this key" : "");
    else if (e->was_heard && e->has_psk)
        text_format(out, cap,
                    "the server is reachable, but does not finish the handshake: check that it "
                    "has the same PSK");
    else if (owner)
        text_format(out, cap,
                    "port %u is that of %s://: check the scheme and the port in URI=", e->hop.port,
                    owner);
    else if (!e->was_heard)
        text_format(out, cap,
                    "nothing at all came back: a firewall drops port %u, the host is down, or "
                    "what listens there does not speak %s://",
                    e->hop.port, scheme_name(e->hop.scheme));
}

void diagnose(json_object *upstream, json_object *counts, json_object *answer, char *out,
              size_t cap)
{
    struct evidence e = {
        .code =
            failure_from_name(answer ? field(answer, "code") : field(upstream, "lastErrorCode")),
        .reason = answer ? field(answer, "reason") : field(upstream, "lastError"),
        .has_psk = strstr(field(upstream, "protection"), "PSK") != NULL,
        .was_heard = json_get_int(json_get(counts, "traffic"), "bytesReceived") > 0,
        .has_answered = json_get_int(counts, "answers") > 0,
    };
    struct error error;

    if (e.code == FAILURE_NONE)
        e.code = FAILURE_TIMEOUT;
    if (e.code == FAILURE_SERVER && strstr(e.reason, "REFUSED"))
        e.code = FAILURE_NOT_ALLOWED;
    text_format(out, cap, "%s", failure_info(e.code)->advice);
    if (!uri_parse(&e.hop, field(upstream, json_get(upstream, "proxy") ? "proxy" : "uri"), &error))
        return;
    if (e.code == FAILURE_UNREACHABLE)
        explain_rejection(&e, out, cap);
    else if (e.code == FAILURE_TIMEOUT)
        explain_silence(&e, out, cap);
}
