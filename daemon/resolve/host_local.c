#include "daemon/resolve/host_local.h"

#include <arpa/inet.h>
#include <string.h>

static bool give(const struct host_query *query, struct host_result result)
{
    result.reuse_s = DOC_DNS_TTL_MAX;
    result.authenticated = true;
    query->on_result(query->user, &result);
    return true;
}

static bool answer_literal(const struct host_query *query)
{
    struct host_address address = { .family = strchr(query->name, ':') ? AF_INET6 : AF_INET };

    if (inet_pton(address.family, query->name, address.bytes) != 1)
        return false;
    if (query->family != AF_UNSPEC && query->family != address.family)
        return give(query, (struct host_result){ .outcome = HOST_NO_DATA });
    return give(query, (struct host_result){ .outcome = HOST_FOUND,
                                             .names = &query->name,
                                             .name_count = 1,
                                             .addresses = &address,
                                             .address_count = 1 });
}

static bool give_record(const struct host_query *query, struct doc_host_record *record,
                        enum answer_source source)
{
    const char *names[DOC_HOSTS_NAMES_MAX];
    struct host_address addresses[DOC_HOSTS_LINES_MAX];
    struct doc_host_item item;
    struct host_result result = {
        .outcome = record->status == DOC_HOST_FOUND ? HOST_FOUND : HOST_NO_DATA,
        .names = names,
        .addresses = addresses,
        .from.source = source,
    };

    while (doc_host_record_next(&record->items, &item)) {
        if (item.address_len == 0) {
            names[result.name_count++] = item.name.at;
            continue;
        }
        struct host_address *address = &addresses[result.address_count++];

        *address = (struct host_address){ .family = item.address_len == 4 ? AF_INET : AF_INET6 };
        memcpy(address->bytes, item.address, item.address_len);
    }
    if (result.outcome == HOST_NO_DATA && source == SOURCE_HOSTS)
        result.from.withheld = LOCAL_OTHER_FAMILY_RULE;
    return give(query, result);
}

bool host_answer_locally(struct local_names *local, const struct host_query *query,
                         struct doc_host_request *request)
{
    size_t address_len = query->family == AF_INET ? 4 : 16;
    uint8_t buf[DOC_HOSTS_RECORD_MAX];
    struct doc_host_record record;
    enum answer_source source;

    if (!query->name)
        doc_host_request_by_address(request, query->address, address_len);
    else if (answer_literal(query))
        return true;
    else if (!doc_host_name_is_valid(doc_host_name_without_root(doc_text_of(query->name))) ||
             !doc_host_request_by_name(request, query->name,
                                       query->family == AF_UNSPEC ? 0 : address_len))
        return give(query, (struct host_result){ .outcome = HOST_BAD_NAME });

    return local_names_find(local, request, buf, &record, &source) &&
           give_record(query, &record, source);
}
