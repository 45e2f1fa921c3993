/*
 * Every code of a failure: its name in C; its name in JSON and metrics, which must never change;
 * its Extended DNS Error; that error's text, which any client may read; and doctor's advice.
 *
 * Included several times, each with its own FAILURE, so it has no guard.
 */

/* Of this daemon. */
FAILURE(NO_UPSTREAM, "no_upstream", EDE_NOT_READY, "no upstream is configured",
        "Add an [Upstream] section with a URI=.")
FAILURE(NO_DOMAIN, "no_domain", EDE_NOT_AUTHORITATIVE, "no upstream is configured for this name",
        "Add the domain to an upstream's Domains=, or add an [Upstream] "
        "without that setting.")
FAILURE(OVERLOAD, "overload", EDE_OTHER, "the resolver is overloaded",
        "See which names are asked with \"docctl monitor\", and check the "
        "service's memory limit.")
FAILURE(STORAGE, "storage", EDE_NOT_READY, "the OSCORE state cannot be stored",
        "Make the state directory writable, or use EDHOC, which stores "
        "nothing.")
FAILURE(BLOCKED, "blocked", EDE_BLOCKED, "the name is blocked",
        "See AllowNames= and BlockNames= of the listener.")

/* Of the path to a server, and so of every name. */
FAILURE(UPSTREAM, "upstream", EDE_NETWORK_ERROR, "the upstream failed",
        "See its last error in \"docctl status\".")
FAILURE(TIMEOUT, "timeout", EDE_NO_REACHABLE_AUTHORITY, "the upstream does not answer",
        "Check that the server runs, that its Allow= has this address, and "
        "that no firewall drops the port.")
FAILURE(SLOW_LINK, "slow_link", EDE_NO_REACHABLE_AUTHORITY,
        "the round trip is longer than Timeout=", "Raise Timeout= in [Resolver].")
FAILURE(NO_ROUTE, "no_route", EDE_NETWORK_ERROR, "the network is unreachable",
        "Bring the link up: \"ip route get ADDRESS\" must find a route to "
        "the server.")
FAILURE(UNREACHABLE, "unreachable", EDE_NETWORK_ERROR, "the upstream is unreachable",
        "Check the address and port in URI=, and that the server runs.")
FAILURE(BOOTSTRAP, "bootstrap", EDE_NETWORK_ERROR, "the upstream's address is unknown",
        "Check the host name and the Bootstrap= servers, or set Address=.")
FAILURE(HANDSHAKE, "handshake", EDE_NETWORK_ERROR, "the handshake with the upstream failed",
        "Check that the server speaks the URI's protocol on that port, and "
        "that both ends have the same kind of key.")
FAILURE(CERTIFICATE, "certificate", EDE_NETWORK_ERROR, "the upstream's certificate is not trusted",
        "Check the clock, CA= and the host name in URI=.")
FAILURE(KEY_REFUSED, "key_refused", EDE_NETWORK_ERROR, "the upstream refuses the key",
        "Give the gateway its half of this device's key, and reload it.")
FAILURE(NOT_ALLOWED, "not_allowed", EDE_NETWORK_ERROR, "the upstream does not serve this network",
        "Add the address that the server sees to Allow= there, or for EDHOC to "
        "HandshakeFrom=.")
FAILURE(REFUSED, "refused", EDE_NETWORK_ERROR, "the upstream refuses the request",
        "Check the path in URI=, and what the server allows this device.")

/* Of one question. */
FAILURE(SLOW_NAME, "slow_name", EDE_NO_REACHABLE_AUTHORITY, "the upstream has no answer yet",
        "The link works: look at the name's own DNS servers.")
FAILURE(SERVER, "server_error", EDE_OTHER, "the upstream answered with an error",
        "The link works: look at the server's log, or at the name's own DNS "
        "servers.")
FAILURE(BAD_ANSWER, "bad_answer", EDE_OTHER, "the upstream's answer is malformed",
        "Check that URI= names a DNS server, and try another one.")
FAILURE(TOO_LARGE, "too_large", EDE_OTHER, "the answer is too large for the transport",
        "Add an upstream that can carry it, such as coaps:// or quic://.")
FAILURE(CNAME_LOOP, "cname_loop", EDE_OTHER, "the CNAME records form a loop",
        "The zone's owner has to correct them.")
