#include "daemon/gateway/proxy/origin.h"

#include "daemon/base/log.h"

bool origin_is(const struct origin *origin, const struct uri *uri)
{
    return origin->uri.scheme == uri->scheme && uri->address.sa.sa_family != AF_UNSPEC &&
           address_equal(&origin->uri.address, &uri->address);
}

static const struct address *get_address(void *user, bool next)
{
    const struct origin *origin = user;

    (void)next;
    return &origin->uri.address;
}

static void on_problem(void *user, const char *text)
{
    const struct origin *origin = user;

    log_limited(LOG_WARNING, "proxy origin %s: %s", origin->uri.text, text);
}

struct channel *origin_channel(struct origin *origin, bool confirmable)
{
    struct channel **channel = &origin->channels[confirmable];
    struct error error;
    struct channel_settings settings = {
        .uri = &origin->uri,
        .confirmable = confirmable,
        .traffic = &origin->traffic,
        .get_address = get_address,
        .on_problem = on_problem,
        .user = origin,
    };

    if (!*channel)
        *channel = channel_new(&settings, &error);
    if (!*channel)
        on_problem(origin, error.text);
    return *channel;
}

void origin_fini(struct origin *origin)
{
    for (size_t i = 0; i < COUNT_OF(origin->channels); i++)
        if (origin->channels[i])
            channel_free(origin->channels[i]);
}
