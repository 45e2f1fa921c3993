/* The DNS over CoAP upstream: from its configuration to an endpoint and a channel. */
#include "daemon/upstream/doc/doc.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/net/tls_client.h"
#include "daemon/upstream/transports.h"

static bool uses_tls(const struct uri *uri)
{
    return uri->scheme == SCHEME_COAPS || uri->scheme == SCHEME_COAPS_TCP;
}

static void on_silence(struct upstream *upstream)
{
    protection_on_silence(&CONTAINER_OF(upstream, struct doc_upstream, upstream)->protection);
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
    const struct uri *hop = upstream_config_next_hop(config);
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
    protection_fini(&doc->protection);
    free(doc);
}

struct upstream *doc_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct upstream_ops ops = { doc_request_start, doc_request_cancel,
                                             doc_request_probe_early, doc_free };
    struct doc_upstream *doc = calloc(1, sizeof *doc);

    if (!doc) {
        fail(error, "out of memory");
        return NULL;
    }
    doc->upstream = (struct upstream){ .ops = &ops, .config = config };
    doc->next_request_tag = (uint16_t)random_u32();
    describe_endpoint(doc, config);
    doc->channel = channel_new(&doc->upstream, on_silence);
    if (!doc->channel || !protection_init(doc, config)) {
        fail(error, "out of memory");
        doc_free(&doc->upstream);
        return NULL;
    }
    describe_protection(doc, config);
    return &doc->upstream;
}
