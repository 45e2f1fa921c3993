/*
 * Every scheme: its name in C and in a URI, its port, its traits, and the prefix of the constructor
 * that makes an upstream of it. Included several times, each with its own SCHEME, so it has no
 * guard.
 */

SCHEME(DNS, "dns", 53, BOTH_ROLES | OVER_UDP | OVER_TCP, dns)
SCHEME(COAP, "coap", 5683, BOTH_ROLES | OVER_UDP | COAP_TRAITS, doc)
SCHEME(COAPS, "coaps", 5684, BOTH_ROLES | OVER_UDP | COAP_TRAITS | TLS_OR_PSK, doc)
SCHEME(COAP_TCP, "coap+tcp", 5683, TRAIT_UPSTREAM | OVER_TCP | COAP_TRAITS, doc)
SCHEME(COAPS_TCP, "coaps+tcp", 5684, TRAIT_UPSTREAM | OVER_TCP | COAP_TRAITS | TLS_OR_PSK, doc)
SCHEME(DTLS, "dtls", 853, BOTH_ROLES | OVER_UDP | TLS_OR_PSK, dtls)
SCHEME(QUIC, "quic", 853, BOTH_ROLES | OVER_UDP | TRAIT_TLS | TRAIT_QUIC | TRAIT_PADS, quic)
SCHEME(TLS, "tls", 853, TRAIT_UPSTREAM | OVER_TCP | TRAIT_TLS | TRAIT_PADS, tls)
SCHEME(HTTPS, "https", 443, TRAIT_UPSTREAM | OVER_TCP | TRAIT_TLS | TRAIT_PADS | TRAIT_PATH, https)
SCHEME(VARLINK, "varlink", 0, TRAIT_LISTENS, no)
SCHEME(HTTP, "http", 80, TRAIT_LISTENS | OVER_TCP, no)
