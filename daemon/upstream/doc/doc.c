/* The DNS over CoAP upstream: from its configuration to an endpoint and a channel. */
#include "daemon/upstream/doc/doc.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/net/tls_client.h"
#include "daemon/upstream/transports.h"
#include "src/coap/pacing.h"

enum { CAUSE_KEPT_MS = 2 * DOC_PACING_BACKOFF_CAP_MS };

static const struct uri *next_hop(const struct upstream_config *config)
{
    return config->proxy ? config->proxy : &config->uri;
}

static bool uses_tls(const struct uri *uri)
{
    return uri->scheme == SCHEME_COAPS || uri->scheme == SCHEME_COAPS_TCP;
}

static const struct address *get_address(void *user, bool next)
{
    struct doc_upstream *doc = user;
    struct error error;

    if (next) {
        bootstrap_advance(doc->bootstrap);
        return NULL;
    }
    const struct address *address = bootstrap_address(doc->bootstrap, &error);

    if (!address && error.text[0])
        upstream_note_error(&doc->upstream, "%s", error.text);
    return address;
}

static void on_problem(void *user, const char *text)
{
    struct doc_upstream *doc = user;

    /* Why its responses are ignored says more than that none was of use. */
    if (doc->ignored_ms == 0 || now_ms() - doc->ignored_ms > CAUSE_KEPT_MS)
        upstream_note_error(&doc->upstream, "%s", text);
    protection_on_silence(&doc->protection);
}

static void on_answer(void *user)
{
    struct doc_upstream *doc = user;

    doc->ignored_ms = 0;
    doc->protection.silences = 0;
    doc->upstream.rtt_ms = channel_round_trip_ms(doc->channel);
    doc->upstream.failover_ms = channel_failover_ms(doc->channel);
}

static void resume(void *user)
{
    struct doc_upstream *doc = user;

    channel_resume(doc->channel);
}

static void describe_endpoint(struct doc_upstream *doc, const struct upstream_config *config)
{
    const struct uri *uri = &config->uri;
    struct doc_endpoint *endpoint = &doc->endpoint;

    endpoint->path = uri->path;
    endpoint->method = config->method;
    endpoint->block_size = config->block_size;
    /* RFC 7252 section 6.4; over (D)TLS the server name stands in for Uri-Host. */
    text_format(doc->host, sizeof doc->host, strchr(uri->host, ':') ? "[%s]" : "%s", uri->host);
    if (config->proxy || (uri->address.sa.sa_family == AF_UNSPEC && !uses_tls(uri)))
        endpoint->host = doc->host;
    if (!config->proxy)
        return;
    endpoint->proxy_scheme = scheme_name(uri->scheme);
    /* Proxies differ on whose port a missing Uri-Port means. */
    if (uri->port != config->proxy->port || uri->port != scheme_default_port(uri->scheme))
        endpoint->port = uri->port;
}

static void describe_protection(struct doc_upstream *doc, const struct upstream_config *config)
{
    const struct uri *hop = next_hop(config);
    const char *tls = tls_client_protection(&config->security, hop->scheme == SCHEME_COAPS);
    const char *inner = doc->protection.name;

    if (inner && uses_tls(hop))
        text_format(doc->protection_text, sizeof doc->protection_text, "%s in %s", inner, tls);
    else if (uses_tls(hop) && config->proxy)
        text_format(doc->protection_text, sizeof doc->protection_text, "%s to the proxy only", tls);
    else if (inner || uses_tls(hop))
        text_format(doc->protection_text, sizeof doc->protection_text, "%s", inner ? inner : tls);
    doc->upstream.protection = doc->protection_text[0] ? doc->protection_text : "none";
}

static void doc_free(struct upstream *upstream)
{
    struct doc_upstream *doc = CONTAINER_OF(upstream, struct doc_upstream, upstream);

    channel_free(doc->channel);
    if (doc->bootstrap)
        bootstrap_free(doc->bootstrap);
    protection_fini(&doc->protection);
    free(doc);
}

static bool open_parts(struct doc_upstream *doc, const struct upstream_config *config,
                       struct error *error)
{
    const struct uri *hop = next_hop(config);
    const struct channel_settings settings = {
        .uri = hop,
        .security = uses_tls(hop) ? &config->security : NULL,
        .confirmable = config->confirmable,
        .to_proxy = hop != &config->uri,
        .short_tokens = uses_tls(hop) || security_has_oscore(&config->security),
        .traffic = &doc->upstream.traffic,
        .get_address = get_address,
        .on_problem = on_problem,
        .on_answer = on_answer,
        .user = doc,
    };

    doc->channel = channel_new(&settings, error);
    doc->bootstrap = bootstrap_new(config, resume, doc);
    return (doc->channel && doc->bootstrap && protection_init(doc, config)) ||
           fail(error, "out of memory");
}

struct upstream *doc_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct upstream_ops ops = { doc_request_start, doc_request_cancel,
                                             doc_request_hurry, doc_free };
    struct doc_upstream *doc = calloc(1, sizeof *doc);

    if (!doc) {
        fail(error, "out of memory");
        return NULL;
    }
    doc->upstream.ops = &ops;
    doc->next_request_tag = (uint16_t)random_u32();
    describe_endpoint(doc, config);
    if (!open_parts(doc, config, error)) {
        doc_free(&doc->upstream);
        return NULL;
    }
    describe_protection(doc, config);
    on_answer(doc);
    return &doc->upstream;
}
