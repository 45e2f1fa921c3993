#include "daemon/control/health.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/resolve/inspect.h"

static const uint8_t root[] = { 0 };

static bool is_open(const struct service *service, const struct listen_config *section)
{
    const struct listener *listener;

    for (size_t i = 0; (listener = service->get_listener(service, i)); i++)
        if (listener->config == section)
            return true;
    return false;
}

static bool needs_state(const struct config *config)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (config->listeners[i].security.oscore.count || config->listeners[i].security.group.count)
            return true;
    for (size_t i = 0; i < config->upstream_count; i++)
        if (config->upstreams[i].security.oscore.count)
            return true;
    return false;
}

static bool check_machine(const struct service *service, struct error *problem)
{
    const struct config *config = resolver_get_config(service->resolver);
    const char *state = config->resolver.state.directory;

    for (size_t i = 0; i < config->listener_count; i++)
        if (!is_open(service, &config->listeners[i]))
            return fail(problem, "%s is not open", config->listeners[i].uri.text);
    /* One that is missing is made when it is needed. */
    if (needs_state(config) && access(state, W_OK | X_OK) != 0 && errno != ENOENT)
        return fail(problem, "the OSCORE state cannot be stored in %s: %s", state, strerror(errno));
    return true;
}

static bool is_proxy(const struct config *config)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (config->listeners[i].proxy_to.count > 0)
            return true;
    return false;
}

static bool has_domain(const struct upstream_config *upstream, const uint8_t *domain)
{
    for (size_t i = 0; i < upstream->domains.count; i++)
        if (doc_dns_name_equal(upstream->domains.items[i], domain))
            return true;
    return upstream->domains.count == 0 && *domain == 0;
}

/* The root, or where nobody serves all names, the first domain. NULL if there is no upstream. */
static const uint8_t *main_domain(const struct resolver *resolver)
{
    struct upstream_status status;
    const uint8_t *first = NULL;

    for (size_t i = 0; resolver_get_upstream(resolver, i, &status); i++) {
        if (has_domain(status.upstream->config, root))
            return root;
        if (!first)
            first = status.upstream->config->domains.items[0];
    }
    return first;
}

/* The server of a side domain may be down, as a VPN's is, while docd is well. */
static bool check_upstreams(const struct resolver *resolver, struct error *problem)
{
    const uint8_t *domain = main_domain(resolver);
    struct upstream_status status;

    if (!domain)
        return is_proxy(resolver_get_config(resolver)) ||
               fail(problem, "%s", failure_info(FAILURE_NO_UPSTREAM)->summary);
    for (size_t i = 0; resolver_get_upstream(resolver, i, &status); i++) {
        const struct upstream *upstream = status.upstream;

        if (!has_domain(upstream->config, domain))
            continue;
        if (status.state == UPSTREAM_UP)
            return true;
        fail(problem, "%s: %s", upstream->config->uri.text,
             upstream->last_error.text[0] ? upstream->last_error.text : "it has not answered");
    }
    return false;
}

static void on_answer(void *user, const struct answer *answer)
{
    struct health_check *check = user;
    struct error problem;

    (void)answer;
    check->done(check->user,
                check_upstreams(check->service->resolver, &problem) ? NULL : problem.text);
}

static void ask(struct health_check *check, const uint8_t *domain)
{
    struct query query = { .question = { .type = DOC_DNS_SOA, .rclass = DOC_DNS_CLASS_IN },
                           .refresh = true,
                           .on_answer = on_answer,
                           .user = check };

    memcpy(query.question.name, domain, doc_dns_name_len(domain));
    resolver_ask(check->service->resolver, &query, &check->lookup);
}

void health_check_start(struct health_check *check)
{
    const struct resolver *resolver = check->service->resolver;
    const uint8_t *domain = main_domain(resolver);
    struct error problem;
    bool is_set_up = check_machine(check->service, &problem);

    check->lookup = NULL;
    if (is_set_up && check_upstreams(resolver, &problem))
        check->done(check->user, NULL);
    else if (is_set_up && domain)
        ask(check, domain);
    else
        check->done(check->user, problem.text);
}

void health_check_cancel(struct health_check *check)
{
    lookup_cancel(&check->lookup);
}
