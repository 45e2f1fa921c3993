#include "daemon/resolve/server.h"

#include "daemon/base/log.h"
#include "src/dns/builder.h"

enum {
    PROBE_GAP_MIN_MS = 1000,
    PROBE_GAP_MAX_MS = 30000,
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

static void put_off_probe(struct server *server)
{
    server->health.next_probe_ms = now_ms() + server->health.probe_gap_ms;
    server->health.probe_gap_ms *= 2;
    if (server->health.probe_gap_ms > PROBE_GAP_MAX_MS)
        server->health.probe_gap_ms = PROBE_GAP_MAX_MS;
}

static void on_probe_timeout(void *user)
{
    server_stop_probe(user);
    put_off_probe(user);
}

bool server_init(struct server *server, const struct upstream_config *config, uint8_t index,
                 struct error *error)
{
    server->index = index;
    server->is_protected = upstream_config_is_protected(config);
    server->is_trusted = server->is_protected || is_on_this_machine(config);
    if (!timer_init(&server->probe_timer, on_probe_timeout, server))
        return fail(error, "out of memory");
    server->upstream = upstream_new(config, error);
    return server->upstream != NULL;
}

void server_fini(struct server *server)
{
    server_stop_probe(server);
    timer_fini(&server->probe_timer);
    if (server->upstream)
        upstream_free(server->upstream);
}

void server_inherit(struct server *server, const struct server *from)
{
    server->health = from->health;
    server->health.next_probe_ms = 0; /* the reload may have put right what was wrong */
    server->upstream->traffic = from->upstream->traffic;
    server->upstream->rtt_ms = from->upstream->rtt_ms;
    server->upstream->last_error = from->upstream->last_error;
    server->upstream->last_error_ms = from->upstream->last_error_ms;
}

static void mark_down(struct server *server)
{
    server->health.failures++;
    if (server->health.state == UPSTREAM_DOWN)
        return;
    server->health.state = UPSTREAM_DOWN;
    server->health.probe_gap_ms = PROBE_GAP_MIN_MS;
    put_off_probe(server);
}

void server_note_reply(struct server *server, const struct upstream_reply *reply)
{
    if (!reply->message) {
        mark_down(server);
        return;
    }
    if (server->health.state == UPSTREAM_DOWN)
        log_limited(LOG_NOTICE, "%s answers again", server->upstream->config->uri.text);
    server->health.state = UPSTREAM_UP;
    server->health.answers++;
    server->health.answered_ms = now_ms();
}

void server_note_silence(struct server *server, uint64_t since_ms)
{
    if (server->health.answered_ms > since_ms)
        return;
    /* What the transport has to say is more to the point. */
    if (server->health.state != UPSTREAM_DOWN && server->upstream->last_error_ms < since_ms)
        upstream_note_error(server->upstream, "no answer within %u ms",
                            (unsigned)(now_ms() - since_ms));
    mark_down(server);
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
        upstream_note_error(server->upstream, "%s", error->text);
        mark_down(server);
    }
    return request;
}

static void on_probe_reply(void *user, const struct upstream_reply *reply)
{
    struct server *server = user;

    server->probe = NULL;
    timer_stop(&server->probe_timer);
    server_note_reply(server, reply);
    put_off_probe(server);
}

void server_probe(struct server *server, const struct cache_key *key)
{
    struct upstream_query query = { .on_reply = on_probe_reply, .user = server };
    struct error error;

    if (server->probe || now_ms() < server->health.next_probe_ms)
        return;
    server->probe = server_ask(server, key, NULL, query, &error);
    if (server->probe)
        timer_after(&server->probe_timer, server->upstream->config->owner->resolver.timeout_ms);
    else
        put_off_probe(server);
}

void server_stop_probe(struct server *server)
{
    if (!server->probe)
        return;
    upstream_cancel(server->probe);
    server->probe = NULL;
    timer_stop(&server->probe_timer);
}
