#include "daemon/control/statistics.h"

#include "daemon/resolve/inspect.h"

struct counts statistics_of_daemon(const struct service *service)
{
    struct counts counts = *counters_get();

    resolver_read_gauges(service->resolver, &counts);
    return counts;
}

const char *statistics_uri(const struct service *service, enum counter_group group, size_t index)
{
    struct upstream_status status;

    if (group == COUNTERS_UPSTREAM)
        return resolver_get_upstream(service->resolver, index, &status)
                   ? status.upstream->config->uri.text
                   : NULL;

    const struct listener *listener = service->get_listener(service, index);

    return listener ? listener->config->uri.text : NULL;
}

static void count_traffic(struct counts *counts, const struct traffic *traffic)
{
    counts->of[COUNT_DATAGRAMS_SENT] = traffic->datagrams_sent;
    counts->of[COUNT_DATAGRAMS_RECEIVED] = traffic->datagrams_received;
    counts->of[COUNT_BYTES_SENT] = traffic->bytes_sent;
    counts->of[COUNT_BYTES_RECEIVED] = traffic->bytes_received;
    counts->of[COUNT_HANDSHAKES] = traffic->handshakes;
    counts->of[COUNT_RETRANSMISSIONS] = traffic->retransmissions;
}

static void count_upstream(struct counts *counts, const struct upstream_status *status)
{
    counts->of[COUNT_UPSTREAM_QUERIES] = status->queries;
    counts->of[COUNT_UPSTREAM_ANSWERS] = status->answers;
    counts->of[COUNT_UPSTREAM_FAILURES] = status->failures;
    count_traffic(counts, &status->upstream->traffic);
}

static void count_listener(struct counts *counts, const struct listener *listener)
{
    counts->of[COUNT_LISTENER_REQUESTS] = listener->requests;
    counts->of[COUNT_LISTENER_REFUSED] = listener->refused;
    count_traffic(counts, &listener->traffic);
}

struct counts statistics_of_endpoint(const struct service *service, enum counter_group group,
                                     size_t index)
{
    struct counts counts = { 0 };
    struct upstream_status status;

    if (group == COUNTERS_LISTENER)
        count_listener(&counts, service->get_listener(service, index));
    else if (resolver_get_upstream(service->resolver, index, &status))
        count_upstream(&counts, &status);
    return counts;
}
