#include "tests/simulation/world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/listen/accounts.h"
#include "daemon/net/quic/load.h"
#include "daemon/resolve/inspect.h"
#include "tests/fuzz/keys.h"

#define RESOLVER "[Resolver]\nHostsFile=\nSearch=\nNDots=1\nCacheSize=256K\n"
#define COAP "URI=coap://" SERVER "\nOSCORE=a.oscore\nEDHOC=a.edhoc\n"

static const struct {
    const char *name, *upstream, *listen;
} modes[] = {
    [MODE_DNS] = { "dns", "URI=dns://" SERVER "\n", COAP },
    [MODE_OSCORE] = { "OSCORE", "URI=coap://" SERVER "\nOSCORE=d.oscore\n", COAP },
    [MODE_EDHOC] = { "EDHOC", "URI=coap://" SERVER "\nEDHOC=d.edhoc\n", COAP },
    [MODE_DTLS] = { "DTLS-PSK", "URI=dtls://" SERVER "\nPSK=a.psk\n",
                    "URI=dtls://" SERVER "\nPSK=a.psk\n" },
    [MODE_DTLS_CERTIFICATE] = { "DTLS-certificate", "URI=dtls://" SERVER "\nCA=a.pem\n",
                                "URI=dtls://" SERVER "\n" OWN_CERTIFICATE },
    [MODE_QUIC] = { "QUIC datagrams", "URI=quic://" SERVER "\nCA=a.pem\n",
                    "URI=quic://" SERVER "\n" OWN_CERTIFICATE },
    [MODE_QUIC_STREAMS] = { "QUIC streams", "URI=quic://" SERVER "\nCA=a.pem\nDatagrams=no\n",
                            "URI=quic://" SERVER "\n" OWN_CERTIFICATE },
};

static struct world {
    struct config *stub_config, *gateway_config;
    struct resolver *stub;
    struct service service;
    struct listener *gateway;
} world;

void world_prepare(void)
{
    log_set_level(LOG_CRIT);
    key_files_write();
    certificate_files_write();
}

const char *mode_name(enum mode mode)
{
    return modes[mode].name;
}

bool mode_is_built(enum mode mode)
{
    return mode < MODE_QUIC || quic_load(&(struct error){ "" });
}

/* Each text is loaded once, and kept. */
static struct config *load(const char *text)
{
    static struct {
        uint64_t hash;
        struct config *config;
    } known[64];
    uint64_t hash = hash_bytes(text, strlen(text));
    struct error error;
    size_t i = 0;

    while (known[i].config && known[i].hash != hash)
        CHECK(++i < COUNT_OF(known));
    if (!known[i].config) {
        file_write("docd.conf", text, strlen(text));
        known[i].hash = hash;
        if (!(known[i].config = config_load("docd.conf", &error)))
            check_failed(error.text, __FILE__, __LINE__);
    }
    return known[i].config;
}

static void open_gateway(void)
{
    const struct listen_config *listen = &world.gateway_config->listeners[0];
    struct error error;

    if (listen->uri.scheme == SCHEME_DTLS)
        world.gateway = dtls_listener_new(&world.service, listen, &error);
    else if (listen->uri.scheme == SCHEME_QUIC)
        world.gateway = quic_listener_new(&world.service, listen, &error);
    else
        world.gateway = doc_listener_new(&world.service, listen, &error);
    CHECK(world.gateway);
    world.gateway->config = listen;
}

void world_open(enum mode mode, uint64_t run, unsigned timeout_s)
{
    struct error error;
    char text[512];

    system_reset();
    network_reset(run);
    text_format(text, sizeof text, RESOLVER "Timeout=%us\n[Upstream]\n%s", timeout_s,
                modes[mode].upstream);
    world = (struct world){ .stub_config = load(text) };
    text_format(text, sizeof text,
                RESOLVER "[Upstream]\nURI=dns://" GATEWAYS_DNS "\n[Listen]\n%sAllow=192.0.2.1\n",
                modes[mode].listen);
    world.gateway_config = load(text);
    world.stub = resolver_new(world.stub_config, &error);
    world.service.resolver = resolver_new(world.gateway_config, &error);
    CHECK(world.stub && world.service.resolver);
    open_gateway();
}

void world_close(void)
{
    resolver_free(world.stub);
    world.gateway->ops->free(world.gateway);
    resolver_free(world.service.resolver);
    accounts_free();
    network_end();
    CHECK(!has_timers());
}

void world_restart_gateway(void)
{
    struct link before = link_state;

    link_state.loss_percent = 100;
    world.gateway->ops->free(world.gateway);
    link_state = before;
    open_gateway();
}

void world_reload_stub(void)
{
    CHECK(resolver_reload(world.stub, world.stub_config, &(struct error){ "" }));
}

const struct upstream *world_upstream(void)
{
    struct upstream_status status;

    CHECK(resolver_get_upstream(world.stub, 0, &status));
    return status.upstream;
}

static void on_answer(void *user, const struct answer *answer)
{
    struct client *client = user;

    CHECK(!client->is_done);
    client->is_done = true;
    client->took_ms = now_ms() - client->asked_ms;
    client->has_addresses = (doc_load_u16(answer->message + 2) & DOC_DNS_RCODE_MASK) == 0;
    client->is_stale = answer->from.source == SOURCE_STALE;
    client->failure = answer->from.failure;
    if (getenv("DOCD_SHOW_DATAGRAMS"))
        printf("%" PRIu64 " answer for %.5s after %" PRIu64 " ms%s: %s\n", now_ms(),
               answer->message + DOC_DNS_HEADER_LEN + 1, client->took_ms,
               client->is_stale ? ", stale" : "", failure_info(client->failure)->name);
    CHECK(client->took_ms <= world.stub_config->resolver.timeout_ms);
    CHECK(!client->has_addresses || dns_server_confirms(answer->message, answer->len));
}

void world_ask(struct client *client, enum name_kind kind, unsigned number, uint16_t type)
{
    struct query query = { .question = { .type = type, .rclass = DOC_DNS_CLASS_IN },
                           .on_answer = on_answer,
                           .user = client };
    char name[40];

    text_format(name, sizeof name, "%c%u.devices.example.org", kind, number);
    CHECK(doc_dns_name_from_text(query.question.name, name));
    *client = (struct client){ .asked_ms = now_ms() };
    resolver_ask(world.stub, &query, &client->handle);
}

void world_await(const struct client *client)
{
    while (!client->is_done) {
        CHECK(now_ms() - client->asked_ms <= world.stub_config->resolver.timeout_ms);
        clock_advance(50);
    }
}

struct client world_resolve(enum name_kind kind, unsigned number)
{
    struct client client;

    world_ask(&client, kind, number, DOC_DNS_A);
    world_await(&client);
    return client;
}
