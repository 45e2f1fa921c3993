#include "daemon/gateway/proxy/origin.h"

#include <stdlib.h>

bool origin_is(const struct origin *origin, const struct uri *uri)
{
    return origin->uri.scheme == uri->scheme && uri->address.sa.sa_family != AF_UNSPEC &&
           address_equal(&origin->uri.address, &uri->address);
}

struct channel *origin_channel(struct origin *origin, bool confirmable)
{
    struct origin_hop *hop = origin->hops[confirmable];

    if (!hop && !(hop = origin->hops[confirmable] = calloc(1, sizeof *hop)))
        return NULL;
    if (hop->channel)
        return hop->channel;
    hop->config.uri = origin->uri;
    hop->config.addresses = (struct addresses){ &origin->uri.address, 1 };
    hop->config.confirmable = confirmable;
    hop->upstream.config = &hop->config;
    return hop->channel = channel_new(&hop->upstream, NULL);
}

void origin_fini(struct origin *origin)
{
    for (size_t i = 0; i < COUNT_OF(origin->hops); i++) {
        if (origin->hops[i])
            channel_free(origin->hops[i]->channel);
        free(origin->hops[i]);
    }
}
