#include <string.h>

#include "daemon/base/loop.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/requests.h"

static const char settings[] =
    "[Resolver]\nHostsFile=\nSearch=example.org\nNDots=1\nCacheSize=64K\n"
    "[Listen]\nURI=coap://192.0.2.8\nOSCORE=a.oscore\n"
    "Unprotected=yes\nAllow=192.0.2.0/31\n"
    "[Upstream]\nURI=dns://192.0.2.53\n";

static struct config *config;
static struct service service;

static bool reload(struct service *self, struct error *error)
{
    return resolver_reload(self->resolver, config, error);
}

static const struct listener *get_listener(const struct service *self, size_t index)
{
    (void)self;
    (void)index;
    return NULL;
}

struct service *service_start(void)
{
    struct error error;

    if (!config) {
        file_write("a.oscore", GATEWAY_KEY_FILE, strlen(GATEWAY_KEY_FILE));
        file_write("docd.conf", settings, strlen(settings));
        config = config_load("docd.conf", &error);
        if (!config)
            check_failed(error.text, __FILE__, __LINE__);
    }
    system_reset();
    service = (struct service){ .resolver = resolver_new(config, &error),
                                .started_ms = now_ms(),
                                .reload = reload,
                                .get_listener = get_listener };
    CHECK(service.resolver);
    return &service;
}

const struct listen_config *service_gateway_config(void)
{
    return &config->listeners[0];
}

void service_stop(void)
{
    resolver_free(service.resolver);
    CHECK(!has_timers() && upstream_oldest_query().len == 0);
}
