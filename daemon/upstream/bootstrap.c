#include "daemon/upstream/bootstrap.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/format/dns_chain.h"
#include "daemon/upstream/dns_client.h"
#include "src/dns/builder.h"

enum {
    ADDRESSES_PER_FAMILY_MAX = 4,
    SERVER_WAIT_MS = 3000,       /* before the next Bootstrap= server is asked instead */
    OTHER_FAMILY_WAIT_MS = 1000, /* once one family has addresses */
    SEARCH_GAP_MS = 1000,        /* from the end of one search to the start of the next */
    TTL_MIN_S = 30,
    TTL_MAX_S = 86400,
};

/* The half of a search that looks for A, or for AAAA. */
struct family_search {
    struct bootstrap *bootstrap;
    uint16_t type;
    size_t address_len;
    struct dns_call *call;
    struct address found[ADDRESSES_PER_FAMILY_MAX];
    size_t found_count;
    uint32_t ttl_s;
};

struct bootstrap {
    const struct upstream_config *config;
    const struct uri *hop;
    void (*changed)(void *user);
    void *user;

    struct addresses addresses; /* the config's, or `learned` */
    struct address learned[2 * ADDRESSES_PER_FAMILY_MAX];
    size_t current;
    uint64_t expires_ms, next_search_ms;

    bool searching;
    struct family_search families[2];
    size_t server, servers_asked;
    struct timer timer;
    struct dns_client client;
    struct traffic traffic;
    struct error failure;
};

static const struct address *server_address(const struct bootstrap *bootstrap)
{
    return &bootstrap->config->bootstrap.items[bootstrap->server];
}

static void note_failure(struct bootstrap *bootstrap, const char *cause)
{
    char server[ADDRESS_TEXT_MAX];

    fail(&bootstrap->failure, "cannot look up %s at %s: %s", bootstrap->hop->host,
         address_format(server_address(bootstrap), server), cause);
}

static void collect(struct family_search *family, const uint8_t *msg, size_t len)
{
    struct chain chain;
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    if (!chain_follow(&chain, msg, len))
        return;
    doc_dns_parse_begin(&parser, msg, len);
    while (doc_dns_parse_next(&parser, &record) && family->found_count < COUNT_OF(family->found)) {
        if (!chain_ends_in(&chain, msg, &record) || record.rdata_len != family->address_len)
            continue;
        family->found[family->found_count++] = address_from_bytes(
            msg + record.rdata_pos, record.rdata_len, family->bootstrap->hop->port);
        if (record.ttl < family->ttl_s)
            family->ttl_s = record.ttl > TTL_MIN_S ? record.ttl : TTL_MIN_S;
    }
}

static void on_result(void *user, const struct dns_result *result)
{
    struct family_search *family = user;
    struct bootstrap *bootstrap = family->bootstrap;

    family->call = NULL;
    if (result->message)
        collect(family, result->message, result->len);
    note_failure(bootstrap, result->message ? "the answer has no address" : result->failure);
    if (!bootstrap->families[0].call && !bootstrap->families[1].call)
        timer_after(&bootstrap->timer, 0);
    else if (family->found_count > 0)
        timer_after(&bootstrap->timer, OTHER_FAMILY_WAIT_MS);
}

static void ask_for_family(struct family_search *family)
{
    struct bootstrap *bootstrap = family->bootstrap;
    struct doc_dns_question question = { .type = family->type, .rclass = DOC_DNS_CLASS_IN };
    uint8_t message[DOC_DNS_HEADER_LEN + sizeof question];
    struct doc_dns_builder builder;
    struct error error;

    family->found_count = 0;
    family->ttl_s = TTL_MAX_S;
    if (!doc_dns_name_from_text(question.name, bootstrap->hop->host)) {
        note_failure(bootstrap, "that is no domain name");
        return;
    }
    doc_dns_build_begin(&builder, message, sizeof message, 0, DOC_DNS_RD);
    doc_dns_build_question(&builder, &question);

    struct dns_query query = { server_address(bootstrap), message, builder.writer.len,
                               .on_result = on_result, .user = family };

    family->call = dns_call_start(&bootstrap->client, &query, &error);
    if (!family->call)
        note_failure(bootstrap, error.text);
}

static void ask_server(struct bootstrap *bootstrap)
{
    bool is_only_server = bootstrap->config->bootstrap.count == 1;

    bootstrap->servers_asked++;
    ask_for_family(&bootstrap->families[0]);
    ask_for_family(&bootstrap->families[1]);
    if (!bootstrap->families[0].call && !bootstrap->families[1].call)
        timer_after(&bootstrap->timer, 0);
    else if (!is_only_server)
        timer_after(&bootstrap->timer, SERVER_WAIT_MS);
}

static void cancel_calls(struct bootstrap *bootstrap)
{
    for (size_t i = 0; i < COUNT_OF(bootstrap->families); i++) {
        dns_call_cancel(bootstrap->families[i].call);
        bootstrap->families[i].call = NULL;
    }
}

/* The families take turns, and the address in use stays in use if it is still among them. */
static void adopt_found(struct bootstrap *bootstrap)
{
    struct address in_use = bootstrap->learned[bootstrap->current];
    uint32_t ttl_s = TTL_MAX_S;

    bootstrap->addresses.count = bootstrap->current = 0;
    for (size_t i = 0; i < COUNT_OF(bootstrap->learned); i++) {
        const struct family_search *family = &bootstrap->families[i % 2];

        if (i / 2 >= family->found_count)
            continue;
        if (in_use.sa.sa_family != AF_UNSPEC && address_equal(&family->found[i / 2], &in_use))
            bootstrap->current = bootstrap->addresses.count;
        bootstrap->learned[bootstrap->addresses.count++] = family->found[i / 2];
        if (family->ttl_s < ttl_s)
            ttl_s = family->ttl_s;
    }
    bootstrap->expires_ms = now_ms() + (uint64_t)ttl_s * 1000;
    bootstrap->failure.text[0] = '\0';
}

static void on_server_done(struct bootstrap *bootstrap)
{
    size_t server_count = bootstrap->config->bootstrap.count;

    if (bootstrap->families[0].call && bootstrap->families[1].call)
        note_failure(bootstrap, "no reply");
    cancel_calls(bootstrap);
    if (bootstrap->families[0].found_count > 0 || bootstrap->families[1].found_count > 0) {
        adopt_found(bootstrap);
    } else {
        bootstrap->server = (bootstrap->server + 1) % server_count;
        if (bootstrap->servers_asked < server_count) {
            ask_server(bootstrap);
            return;
        }
    }
    bootstrap->searching = false;
    bootstrap->next_search_ms = now_ms() + SEARCH_GAP_MS;
    bootstrap->changed(bootstrap->user);
}

static void on_timer(void *user)
{
    struct bootstrap *bootstrap = user;

    if (bootstrap->searching)
        on_server_done(bootstrap);
    else
        bootstrap->changed(bootstrap->user);
}

static bool should_search(const struct bootstrap *bootstrap)
{
    if (bootstrap->config->addresses.count > 0 || bootstrap->config->bootstrap.count == 0)
        return false;
    return !bootstrap->searching && now_ms() >= bootstrap->expires_ms &&
           now_ms() >= bootstrap->next_search_ms;
}

const struct address *bootstrap_address(struct bootstrap *bootstrap, struct error *error)
{
    if (should_search(bootstrap)) {
        bootstrap->searching = true;
        bootstrap->servers_asked = 0;
        timer_stop(&bootstrap->timer);
        ask_server(bootstrap);
    }
    if (bootstrap->addresses.count > 0)
        return &bootstrap->addresses.items[bootstrap->current];
    /* A caller that waits would otherwise have no reason to ask again. */
    if (!bootstrap->searching)
        timer_at(&bootstrap->timer, bootstrap->next_search_ms);
    fail(error, "%s", bootstrap->searching ? "" : bootstrap->failure.text);
    return NULL;
}

void bootstrap_advance(struct bootstrap *bootstrap)
{
    if (++bootstrap->current < bootstrap->addresses.count)
        return;
    bootstrap->current = 0;
    bootstrap->expires_ms = 0;
}

struct bootstrap *bootstrap_new(const struct upstream_config *config, void (*changed)(void *user),
                                void *user)
{
    struct bootstrap *bootstrap = malloc(sizeof *bootstrap);

    if (!bootstrap)
        return NULL;
    *bootstrap = (struct bootstrap){
        .config = config,
        .hop = config->proxy ? config->proxy : &config->uri,
        .changed = changed,
        .user = user,
        .addresses = config->addresses,
        .families = { { .bootstrap = bootstrap, .type = DOC_DNS_AAAA, .address_len = 16 },
                      { .bootstrap = bootstrap, .type = DOC_DNS_A, .address_len = 4 } },
        .client.traffic = &bootstrap->traffic,
    };
    if (config->addresses.count == 0)
        bootstrap->addresses.items = bootstrap->learned;
    if (timer_init(&bootstrap->timer, on_timer, bootstrap))
        return bootstrap;
    free(bootstrap);
    return NULL;
}

void bootstrap_free(struct bootstrap *bootstrap)
{
    if (!bootstrap)
        return;
    cancel_calls(bootstrap);
    timer_fini(&bootstrap->timer);
    free(bootstrap);
}
