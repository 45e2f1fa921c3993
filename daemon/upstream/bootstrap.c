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
    struct locator *locator;
    uint16_t type;
    size_t address_len;
    struct dns_call *call;
    struct address found[ADDRESSES_PER_FAMILY_MAX];
    size_t found_count;
    uint32_t ttl_s;
};

struct locator {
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

static const struct address *server_address(const struct locator *locator)
{
    return &locator->config->bootstrap.items[locator->server];
}

static void note_failure(struct locator *locator, const char *cause)
{
    char server[ADDRESS_TEXT_MAX];

    fail(&locator->failure, "cannot look up %s at %s: %s", locator->hop->host,
         address_format(server_address(locator), server), cause);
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
            msg + record.rdata_pos, record.rdata_len, family->locator->hop->port);
        if (record.ttl < family->ttl_s)
            family->ttl_s = record.ttl > TTL_MIN_S ? record.ttl : TTL_MIN_S;
    }
}

static void on_result(void *user, const struct dns_result *result)
{
    struct family_search *family = user;
    struct locator *locator = family->locator;

    family->call = NULL;
    if (result->message)
        collect(family, result->message, result->len);
    note_failure(locator, result->message ? "the answer has no address" : result->failure);
    if (!locator->families[0].call && !locator->families[1].call)
        timer_after(&locator->timer, 0);
    else if (family->found_count > 0)
        timer_after(&locator->timer, OTHER_FAMILY_WAIT_MS);
}

static void ask_for_family(struct family_search *family)
{
    struct locator *locator = family->locator;
    struct doc_dns_question question = { .type = family->type, .rclass = DOC_DNS_CLASS_IN };
    uint8_t message[DOC_DNS_HEADER_LEN + sizeof question];
    struct doc_dns_builder builder;
    struct error error;

    family->found_count = 0;
    family->ttl_s = TTL_MAX_S;
    if (!doc_dns_name_from_text(question.name, locator->hop->host)) {
        note_failure(locator, "that is no domain name");
        return;
    }
    doc_dns_build_begin(&builder, message, sizeof message, 0, DOC_DNS_RD);
    doc_dns_build_question(&builder, &question);

    struct dns_query query = { server_address(locator), message, builder.writer.len,
                               .on_result = on_result, .user = family };

    family->call = dns_call_start(&locator->client, &query, &error);
    if (!family->call)
        note_failure(locator, error.text);
}

static void ask_server(struct locator *locator)
{
    bool is_only_server = locator->config->bootstrap.count == 1;

    locator->servers_asked++;
    ask_for_family(&locator->families[0]);
    ask_for_family(&locator->families[1]);
    if (!locator->families[0].call && !locator->families[1].call)
        timer_after(&locator->timer, 0);
    else if (!is_only_server)
        timer_after(&locator->timer, SERVER_WAIT_MS);
}

static void cancel_calls(struct locator *locator)
{
    for (size_t i = 0; i < COUNT_OF(locator->families); i++) {
        dns_call_cancel(locator->families[i].call);
        locator->families[i].call = NULL;
    }
}

/* The families take turns, and the address in use stays in use if it is still among them. */
static void adopt_found(struct locator *locator)
{
    struct address in_use = locator->learned[locator->current];
    uint32_t ttl_s = TTL_MAX_S;

    locator->addresses.count = locator->current = 0;
    for (size_t i = 0; i < COUNT_OF(locator->learned); i++) {
        const struct family_search *family = &locator->families[i % 2];

        if (i / 2 >= family->found_count)
            continue;
        if (in_use.sa.sa_family != AF_UNSPEC && address_equal(&family->found[i / 2], &in_use))
            locator->current = locator->addresses.count;
        locator->learned[locator->addresses.count++] = family->found[i / 2];
        if (family->ttl_s < ttl_s)
            ttl_s = family->ttl_s;
    }
    locator->expires_ms = now_ms() + (uint64_t)ttl_s * 1000;
    locator->failure.text[0] = '\0';
}

static void on_server_done(struct locator *locator)
{
    size_t server_count = locator->config->bootstrap.count;

    if (locator->families[0].call && locator->families[1].call)
        note_failure(locator, "no reply");
    cancel_calls(locator);
    if (locator->families[0].found_count > 0 || locator->families[1].found_count > 0) {
        adopt_found(locator);
    } else {
        locator->server = (locator->server + 1) % server_count;
        if (locator->servers_asked < server_count) {
            ask_server(locator);
            return;
        }
    }
    locator->searching = false;
    locator->next_search_ms = now_ms() + SEARCH_GAP_MS;
    locator->changed(locator->user);
}

static void on_timer(void *user)
{
    struct locator *locator = user;

    if (locator->searching)
        on_server_done(locator);
    else
        locator->changed(locator->user);
}

static bool should_search(const struct locator *locator)
{
    if (locator->config->addresses.count > 0 || locator->config->bootstrap.count == 0)
        return false;
    return !locator->searching && now_ms() >= locator->expires_ms &&
           now_ms() >= locator->next_search_ms;
}

const struct address *locator_address(struct locator *locator, struct error *error)
{
    if (should_search(locator)) {
        locator->searching = true;
        locator->servers_asked = 0;
        timer_stop(&locator->timer);
        ask_server(locator);
    }
    if (locator->addresses.count > 0)
        return &locator->addresses.items[locator->current];
    /* A caller that waits would otherwise have no reason to ask again. */
    if (!locator->searching)
        timer_at(&locator->timer, locator->next_search_ms);
    fail(error, "%s", locator->searching ? "" : locator->failure.text);
    return NULL;
}

void locator_advance(struct locator *locator)
{
    if (++locator->current < locator->addresses.count)
        return;
    locator->current = 0;
    locator->expires_ms = 0;
}

struct locator *locator_new(const struct upstream_config *config, void (*changed)(void *user),
                            void *user)
{
    struct locator *locator = malloc(sizeof *locator);

    if (!locator)
        return NULL;
    *locator = (struct locator){
        .config = config,
        .hop = config->proxy ? config->proxy : &config->uri,
        .changed = changed,
        .user = user,
        .addresses = config->addresses,
        .families = { { .locator = locator, .type = DOC_DNS_AAAA, .address_len = 16 },
                      { .locator = locator, .type = DOC_DNS_A, .address_len = 4 } },
        .client.traffic = &locator->traffic,
    };
    if (config->addresses.count == 0)
        locator->addresses.items = locator->learned;
    if (timer_init(&locator->timer, on_timer, locator))
        return locator;
    free(locator);
    return NULL;
}

void locator_free(struct locator *locator)
{
    if (!locator)
        return;
    cancel_calls(locator);
    timer_fini(&locator->timer);
    free(locator);
}
