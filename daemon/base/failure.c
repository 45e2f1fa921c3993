#include "daemon/base/failure.h"

#include <assert.h>
#include <string.h>

static const struct failure_info failures[FAILURE_COUNT] = {
    [FAILURE_NONE] = { "none", EDE_OTHER, "no failure", "There is nothing to do." },
    [FAILURE_NO_UPSTREAM] = { "no_upstream", EDE_NOT_READY, "no upstream is configured",
                              "Add an [Upstream] section with a URI=." },
    [FAILURE_NO_DOMAIN] = { "no_domain", EDE_NOT_AUTHORITATIVE,
                            "no upstream is configured for this name",
                            "Add the domain to an upstream's Domains=, or add an [Upstream] "
                            "without that setting." },
    [FAILURE_OVERLOAD] = { "overload", EDE_OTHER, "the resolver is overloaded",
                           "See which names are asked with \"docctl monitor\", and check the "
                           "service's memory limit." },
    [FAILURE_STORAGE] = { "storage", EDE_NOT_READY, "the OSCORE state cannot be stored",
                          "Make the state directory writable, or use EDHOC, which stores "
                          "nothing." },
    [FAILURE_BLOCKED] = { "blocked", EDE_BLOCKED, "the name is blocked",
                          "See AllowNames= and BlockNames= of the listener." },
    [FAILURE_UPSTREAM] = { "upstream", EDE_NETWORK_ERROR, "the upstream failed",
                           "See its last error in \"docctl status\"." },
    [FAILURE_TIMEOUT] = { "timeout", EDE_NO_REACHABLE_AUTHORITY, "the upstream does not answer",
                          "Check that the server runs, that its Allow= has this address, and "
                          "that no firewall drops the port." },
    [FAILURE_SLOW_LINK] = { "slow_link", EDE_NO_REACHABLE_AUTHORITY,
                            "the round trip is longer than Timeout=",
                            "Raise Timeout= in [Resolver]." },
    [FAILURE_NO_ROUTE] = { "no_route", EDE_NETWORK_ERROR, "the network is unreachable",
                           "Bring the link up: \"ip route get ADDRESS\" must find a route to "
                           "the server." },
    [FAILURE_UNREACHABLE] = { "unreachable", EDE_NETWORK_ERROR, "the upstream is unreachable",
                              "Check the address and port in URI=, and that the server runs." },
    [FAILURE_BOOTSTRAP] = { "bootstrap", EDE_NETWORK_ERROR, "the upstream's address is unknown",
                            "Check the host name and the Bootstrap= servers, or set Address=." },
    [FAILURE_HANDSHAKE] = { "handshake", EDE_NETWORK_ERROR,
                            "the handshake with the upstream failed",
                            "Check that the server speaks the URI's protocol on that port, and "
                            "that both ends have the same kind of key." },
    [FAILURE_CERTIFICATE] = { "certificate", EDE_NETWORK_ERROR,
                              "the upstream's certificate is not trusted",
                              "Check the clock, CA= and the host name in URI=." },
    [FAILURE_KEY_REFUSED] = { "key_refused", EDE_NETWORK_ERROR, "the upstream refuses the key",
                              "Give the gateway its half of this device's key, and reload it." },
    [FAILURE_REFUSED] = { "refused", EDE_NETWORK_ERROR, "the upstream refuses the request",
                          "Check the path in URI=, and what the server allows this device." },
    [FAILURE_SLOW_NAME] = { "slow_name", EDE_NO_REACHABLE_AUTHORITY,
                            "the upstream has no answer yet",
                            "The link works: look at the name's own DNS servers." },
    [FAILURE_SERVER] = { "server_error", EDE_OTHER, "the upstream answered with an error",
                         "The link works: look at the server's log, or at the name's own DNS "
                         "servers." },
    [FAILURE_BAD_ANSWER] = { "bad_answer", EDE_OTHER, "the upstream's answer is malformed",
                             "Check that URI= names a DNS server, and try another one." },
    [FAILURE_TOO_LARGE] = { "too_large", EDE_OTHER, "the answer is too large for the transport",
                            "Add an upstream that can carry it, such as coaps:// or quic://." },
    [FAILURE_CNAME_LOOP] = { "cname_loop", EDE_OTHER, "the CNAME records form a loop",
                             "The zone's owner has to correct them." },
};

const struct failure_info *failure_info(enum failure failure)
{
    assert(failure < FAILURE_COUNT && failures[failure].name);
    return &failures[failure];
}

enum failure failure_from_name(const char *name)
{
    for (enum failure failure = 0; name && failure < FAILURE_COUNT; failure++)
        if (strcmp(name, failures[failure].name) == 0)
            return failure;
    return FAILURE_NONE;
}
