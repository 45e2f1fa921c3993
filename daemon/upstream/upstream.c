#include "daemon/upstream/upstream.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/upstream/transports.h"

/* The same problem is logged again only after it has been away for this long. */
enum { QUIET_MS = 10 * 60 * 1000 };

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

    if (upstream) {
        upstream->config = config;
        config_ref(config->owner);
    }
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    struct config *config = upstream->config->owner;

    upstream->ops->free(upstream);
    config_unref(config);
}

struct upstream_request *upstream_start(struct upstream *upstream,
                                        const struct upstream_query *query, struct error *error)
{
    struct upstream_request *request = upstream->ops->start(upstream, query, error);

    if (request)
        request->upstream = upstream;
    return request;
}

void upstream_cancel(struct upstream_request *request)
{
    request->upstream->ops->cancel(request);
}

void upstream_hurry(struct upstream_request *request)
{
    request->upstream->ops->hurry(request);
}

void upstream_note_error(struct upstream *upstream, const char *format, ...)
{
    struct error problem;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(problem.text, sizeof problem.text, format, arguments);
    va_end(arguments);
    if (strcmp(problem.text, upstream->last_error.text) != 0 ||
        now_ms() - upstream->last_error_ms > QUIET_MS)
        log_limited(LOG_WARNING, "%s: %s", upstream->config->uri.text, problem.text);
    fail(&upstream->last_error, "%s", problem.text);
    upstream->last_error_ms = now_ms();
}
