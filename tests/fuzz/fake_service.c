#include <string.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "daemon/links/links.h"
#include "daemon/links/store.h"
#include "daemon/listen/accounts.h"
#include "daemon/listen/rate_limit.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/keys.h"

static struct config *config;
static struct service service;

static struct config *load_once(const char *text)
{
    static struct {
        char *text;
        struct config *config;
    } known[512];
    struct error error;
    size_t i = 0;

    while (known[i].text && strcmp(known[i].text, text) != 0)
        CHECK(++i < COUNT_OF(known));
    if (known[i].text)
        return known[i].config;
    if (i == 0)
        key_files_write();
    file_write("docd.conf", text, strlen(text));
    known[i].text = strdup(text);
    known[i].config = config_load("docd.conf", &error);
    if (!known[i].config)
        check_failed(error.text, __FILE__, __LINE__);
    return known[i].config;
}

const struct config *config_of(const char *text)
{
    return load_once(text);
}

static void reload(struct service *self, struct reload_waiter *waiter)
{
    struct error error;

    waiter->done(waiter, links_reload(self->links, config, &error) ? NULL : &error);
}

static const struct listener *get_listener(const struct service *self, size_t index)
{
    (void)self;
    (void)index;
    return NULL;
}

struct service *service_start(void)
{
    return service_start_with(COAP_LISTENER);
}

struct service *service_start_with(const char *listen)
{
    struct error error;
    char text[512];

    text_format(
        text, sizeof text,
        "[Resolver]\nRuntimeDirectory=.\nHostsFile=\nSearch=example.org\nNDots=1\nCacheSize=64K\n"
        "[Listen]\n%s[Upstream]\nURI=dns://192.0.2.53\n",
        listen);
    config = load_once(text);
    system_reset();
    service = (struct service){ .resolver = resolver_new(config, &error),
                                .started_ms = now_ms(),
                                .reload = reload,
                                .get_listener = get_listener };
    CHECK(service.resolver);
    service.links = links_new(service.resolver, config, &error);
    CHECK(service.links);
    return &service;
}

struct listener *gateway_open(struct service *self)
{
    struct error error;
    const struct listen_config *listen = &config->listeners[0];
    struct listener *gateway = NULL;

    if (listen->uri.scheme == SCHEME_DTLS)
        gateway = dtls_listener_new(self, listen, &error);
    else if (listen->uri.scheme == SCHEME_QUIC)
        gateway = quic_listener_new(self, listen, &error);
    else
        gateway = doc_listener_new(self, listen, &error);
    CHECK(gateway);
    gateway->config = listen;
    return gateway;
}

struct listener *gateway_restart(struct service *self, struct listener *gateway, bool only_reload)
{
    struct error error;

    if (only_reload) {
        CHECK(resolver_reload(self->resolver, config, &error) &&
              gateway->ops->reload(gateway, &config->listeners[0], &error));
        return gateway;
    }
    gateway->ops->free(gateway);
    return gateway_open(self);
}

void service_stop(void)
{
    links_free(service.links);
    (void)unlink(LINK_STORE_FILE);
    resolver_free(service.resolver);
    rate_limits_free();
    accounts_free();
    CHECK(!has_timers() && upstream_oldest_query().len == 0);
}
