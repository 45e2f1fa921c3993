#include "daemon/control/statistics.h"

#include "daemon/resolve/inspect.h"

struct counts statistics_of_daemon(const struct service *service)
{
    struct counts counts = *counters_get();

    resolver_read_gauges(service->resolver, &counts);
    return counts;
}

static struct endpoint_counts count_traffic(const struct uri *uri, const struct traffic *traffic)
{
    return (struct endpoint_counts){
        .uri = uri->text,
        .counts.of = {
            [COUNT_DATAGRAMS_SENT] = traffic->datagrams_sent,
            [COUNT_DATAGRAMS_RECEIVED] = traffic->datagrams_received,
            [COUNT_BYTES_SENT] = traffic->bytes_sent,
            [COUNT_BYTES_RECEIVED] = traffic->bytes_received,
            [COUNT_HANDSHAKES] = traffic->handshakes,
            [COUNT_RETRANSMISSIONS] = traffic->retransmissions,
        },
    };
}

static bool count_upstream(const struct service *service, size_t index, struct endpoint_counts *out)
{
    struct upstream_status status;

    if (!resolver_get_upstream(service->resolver, index, &status))
        return false;
    *out = count_traffic(&status.upstream->config->uri, &status.upstream->traffic);
    out->counts.of[COUNT_UPSTREAM_QUERIES] = status.queries;
    out->counts.of[COUNT_UPSTREAM_ANSWERS] = status.answers;
    out->counts.of[COUNT_UPSTREAM_FAILURES] = status.failures;
    return true;
}

static bool count_listener(const struct service *service, size_t index, struct endpoint_counts *out)
{
    const struct listener *listener = service->get_listener(service, index);

    if (!listener)
        return false;
    *out = count_traffic(&listener->config->uri, &listener->traffic);
    out->counts.of[COUNT_LISTENER_REQUESTS] = listener->requests;
    out->counts.of[COUNT_LISTENER_REFUSED] = listener->refused;
    return true;
}

bool statistics_of_endpoint(const struct service *service, enum counter_group group, size_t index,
                            struct endpoint_counts *out)
{
    return (group == COUNTERS_UPSTREAM ? count_upstream : count_listener)(service, index, out);
}
