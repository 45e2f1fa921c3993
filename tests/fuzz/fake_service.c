#include <string.h>

#include "daemon/base/loop.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/keys.h"

static const char settings[] =
    "[Resolver]\nHostsFile=\nSearch=example.org\nNDots=1\nCacheSize=64K\n"
    "[Listen]\nURI=coap://192.0.2.8\nOSCORE=a.oscore\n"
    "EDHOC=a.edhoc\nGroup=a.group\nUnprotected=yes\nAllow=192.0.2.0/31\n"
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
        key_files_write();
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

struct listener *gateway_open(struct service *self)
{
    struct error error;
    struct listener *gateway = doc_listener_new(self, &config->listeners[0], &error);

    CHECK(gateway);
    return gateway;
}

struct listener *gateway_restart(struct service *self, struct listener *gateway, bool only_reload)
{
    struct error error;

    if (only_reload) {
        CHECK(reload(self, &error) && gateway->ops->reload(gateway, &config->listeners[0], &error));
        return gateway;
    }
    gateway->ops->free(gateway);
    return gateway_open(self);
}

void service_stop(void)
{
    resolver_free(service.resolver);
    CHECK(!has_timers() && upstream_oldest_query().len == 0);
}
