#include "daemon/upstream/upstream.h"

#include "daemon/upstream/transports.h"

static struct upstream *new_transport(const struct upstream_config *config, struct error *error)
{
    switch (config->uri.scheme) {
    case SCHEME_DNS:
        return dns_upstream_new(config, error);
    case SCHEME_COAP:
    case SCHEME_COAPS:
    case SCHEME_COAP_TCP:
    case SCHEME_COAPS_TCP:
        return doc_upstream_new(config, error);
    case SCHEME_DTLS:
        return dtls_upstream_new(config, error);
    case SCHEME_QUIC:
        return quic_upstream_new(config, error);
    default:
        fail(error, "%s cannot be an upstream", config->uri.text);
        return NULL;
    }
}

struct upstream *upstream_new(const struct upstream_config *config, struct error *error)
{
    struct upstream *upstream = new_transport(config, error);

    if (upstream)
        config_ref(config->owner);
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    struct config *config = upstream->config->owner;

    pairing_fini(&upstream->pairing);
    upstream->ops->free(upstream);
    config_unref(config);
}

struct upstream_request *upstream_start(struct upstream *upstream,
                                        const struct upstream_query *query, struct error *error)
{
    struct upstream_request *request = pairs_start(upstream, query);

    if (!request && (request = upstream->ops->start(upstream, query, error)))
        *request = (struct upstream_request){ .upstream = upstream };
    return request;
}

void upstream_cancel(struct upstream_request *request)
{
    if (request->is_paired)
        pairs_cancel(request);
    else
        request->upstream->ops->cancel(request);
}

void upstream_hurry(struct upstream_request *request)
{
    if (request->is_paired)
        pairs_hurry(request);
    else
        request->upstream->ops->hurry(request);
}
