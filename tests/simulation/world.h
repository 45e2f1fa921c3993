/* A real stub and a real gateway, and the clients that ask the stub. */
#ifndef TESTS_SIMULATION_WORLD_H
#define TESTS_SIMULATION_WORLD_H

#include "daemon/resolve/resolver.h"
#include "tests/fuzz/fake.h"
#include "tests/simulation/dns_server.h"
#include "tests/simulation/network.h"

enum mode {
    MODE_DNS,
    MODE_OSCORE,
    MODE_EDHOC,
    MODE_DTLS,
    MODE_DTLS_CERTIFICATE,
    MODE_QUIC,
    MODE_QUIC_STREAMS,
    MODE_COUNT
};

/* The caller's memory, which must last until it is done. */
struct client {
    struct lookup *handle;
    uint64_t asked_ms, took_ms;
    bool is_done, has_addresses, is_stale;
    enum failure failure;
};

void world_prepare(void);
const char *mode_name(enum mode mode);
bool mode_is_built(enum mode mode);

void world_open(enum mode mode, uint64_t run, unsigned timeout_s);
/* Checks that nothing is left behind. */
void world_close(void);
/* The gateway forgets every session, without a word. */
void world_restart_gateway(void);
void world_reload_stub(void);
const struct upstream *world_upstream(void);

/* Checks that it ends once, within Timeout=, and with the right addresses or none. */
void world_ask(struct client *client, enum name_kind kind, unsigned number, uint16_t type);
void world_await(const struct client *client);
/* Both of the above, for an A record. */
struct client world_resolve(enum name_kind kind, unsigned number);

#endif
