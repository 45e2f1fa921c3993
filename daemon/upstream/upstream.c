#include "daemon/upstream/upstream.h"

#include "daemon/config/identity.h"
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
    struct upstream_config *copy = upstream_config_copy(config);
    struct upstream *upstream = copy ? constructors[config->uri.scheme](copy, error) : NULL;

    if (!copy)
        fail(error, "out of memory");
    else if (!upstream)
        upstream_config_free(copy);
    return upstream;
}

static struct upstream_config *own_config(const struct upstream *upstream)
{
    return (struct upstream_config *)upstream->config;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    struct upstream_config *config = own_config(upstream);

    pairing_fini(&upstream->pairing);
    upstream->ops->free(upstream);
    upstream_config_free(config);
}

/* One that is down starts afresh, since a reload may have put right what was wrong. */
bool upstream_can_serve(const struct upstream *upstream, const struct upstream_config *config)
{
    return upstream->state != UPSTREAM_DOWN && upstream_config_is_same(upstream->config, config);
}

void upstream_adopt(struct upstream *upstream, const struct upstream_config *config)
{
    own_config(upstream)->domains = config->domains;
    own_config(upstream)->observe = config->observe;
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

void upstream_probe_early(struct upstream_request *request)
{
    if (request->is_paired)
        pairs_probe_early(request);
    else
        request->upstream->ops->probe_early(request);
}
