#include "daemon/upstream/upstream.h"

#include "daemon/upstream/transports.h"

struct upstream *no_upstream_new(const struct upstream_config *config, struct error *error)
{
    fail(error, "%s cannot be an upstream", config->uri.text);
    return NULL;
}

static struct upstream *(*const constructors[])(const struct upstream_config *, struct error *) = {
#define SCHEME(id, name, port, traits, prefix) prefix##_upstream_new,
#include "daemon/config/schemes.h"
#undef SCHEME
};

struct upstream *upstream_new(const struct upstream_config *config, struct error *error)
{
    struct upstream *upstream = constructors[config->uri.scheme](config, error);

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
