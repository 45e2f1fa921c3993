#include "daemon/resolve/server.h"

#include "src/dns/builder.h"

enum {
    QUERY_MAX = 512,
    EDNS_UDP_SIZE = 1232,
};

static bool is_on_this_machine(const struct upstream_config *config)
{
    for (size_t i = 0; i < config->addresses.count; i++)
        if (!address_is_loopback(&config->addresses.items[i]))
            return false;
    return config->addresses.count > 0 && !config->proxy;
}

static void on_probe_timeout(void *user)
{
    server_stop_probe(user);
}

bool server_init(struct server *server, const struct upstream_config *config, uint8_t index,
                 struct server *lender, struct error *error)
{
    server->config = config;
    server->lender = lender;
    server->index = index;
    server->is_protected = upstream_config_is_protected(config);
    server->is_trusted = server->is_protected || is_on_this_machine(config);
    if (!timer_init(&server->probe_timer, on_probe_timeout, server))
        return fail(error, "out of memory");
    server->upstream = lender ? lender->upstream : upstream_new(config, error);
    return server->upstream != NULL;
}

void server_take_over(struct server *server)
{
    if (!server->lender)
        return;
    server_stop_probe(server->lender);
    server->lender->lender = server;
    server->lender = NULL;
    upstream_adopt(server->upstream, server->config);
}

void server_fini(struct server *server)
{
    server_stop_probe(server);
    timer_fini(&server->probe_timer);
    if (server->upstream && !server->lender)
        upstream_free(server->upstream);
}

void server_inherit(struct server *server, const struct server *from)
{
    server->health = from->health;
    if (server->upstream == from->upstream)
        return;
    server->upstream->traffic = from->upstream->traffic;
    server->upstream->rtt_ms = from->upstream->rtt_ms;
    server->upstream->last_error = from->upstream->last_error;
    server->upstream->last_error_ms = from->upstream->last_error_ms;
}

void server_note_reply(struct server *server, const struct upstream_reply *reply)
{
    *(reply->message ? &server->health.answers : &server->health.failures) += 1;
}

void server_note_silence(struct server *server, uint64_t since_ms)
{
    struct upstream *upstream = server->upstream;

    server->health.failures++;
    /* With a short Timeout=, a lookup ends before the transport has anything to say. */
    if (!server_is_down(server) && upstream->heard_ms < since_ms &&
        upstream->last_error_ms < since_ms)
        upstream_note_failure(upstream, FAILURE_TIMEOUT, "no answer within %.1f s",
                              (double)(now_ms() - since_ms) / 1000);
}

/* The AD bit asks for AD in the answer, and unlike DO costs no bytes (RFC 6840 section 5.7). */
static size_t write_query(const struct server *server, const struct cache_key *key,
                          uint8_t out[QUERY_MAX])
{
    unsigned flags = DOC_DNS_RD | (server->is_trusted ? DOC_DNS_AD : 0) |
                     (key->checking_disabled ? DOC_DNS_CD : 0);
    struct doc_dns_builder builder;

    doc_dns_build_begin(&builder, out, QUERY_MAX, 0, (uint16_t)flags);
    doc_dns_build_question(&builder, &key->question);
    if (key->dnssec_ok)
        doc_dns_build_opt(&builder, EDNS_UDP_SIZE, DOC_DNS_EDNS_DO);
    return builder.writer.len;
}

struct upstream_request *server_ask(struct server *server, const struct cache_key *key,
                                    const struct cache_entry *cached, struct upstream_query query,
                                    struct error *error)
{
    uint8_t message[QUERY_MAX];

    query.message = message;
    query.len = write_query(server, key, message);
    if (cached && cached->item.origin == server->index && cached->item.etag.len > 0) {
        query.cached = cached->item.message;
        query.cached_len = cached->item.len;
        query.etag = cached->item.etag;
    }
    server->health.queries++;

    struct upstream_request *request = upstream_start(server->upstream, &query, error);

    if (!request) {
        upstream_note_failure(server->upstream, FAILURE_OVERLOAD, "%s", error->text);
        server->health.failures++;
    }
    return request;
}

static void on_probe_reply(void *user, const struct upstream_reply *reply)
{
    struct server *server = user;

    server->probe = NULL;
    timer_stop(&server->probe_timer);
    server_note_reply(server, reply);
}

void server_probe(struct server *server, const struct cache_key *key)
{
    struct upstream_query query = { .on_reply = on_probe_reply, .user = server };
    struct error error;

    if (server->probe)
        return;
    server->probe = server_ask(server, key, NULL, query, &error);
    if (server->probe)
        timer_after(&server->probe_timer, server->config->owner->resolver.timeout_ms);
}

void server_stop_probe(struct server *server)
{
    if (!server->probe)
        return;
    upstream_cancel(server->probe);
    server->probe = NULL;
    timer_stop(&server->probe_timer);
}
