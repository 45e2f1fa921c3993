#include "daemon/resolve/quota.h"

struct quota_holder quota_holder(uint64_t client, uint16_t port)
{
    const uint64_t both[] = { client, port };

    return (struct quota_holder){
        .client_slot = (uint16_t)(hash_bytes(&client, sizeof client) % QUOTA_SLOTS),
        .port_slot = (uint16_t)(hash_bytes(both, sizeof both) % QUOTA_SLOTS),
        .has_port = port != 0,
    };
}

bool quota_allows(const struct quota *quota, unsigned size, struct quota_holder holder,
                  unsigned units)
{
    unsigned claimed = quota->used + units + quota->by_client[holder.client_slot];

    if (holder.has_port)
        claimed += quota->by_port[holder.port_slot];
    return claimed <= size;
}

void quota_take(struct quota *quota, struct quota_holder holder)
{
    quota->used++;
    quota->by_client[holder.client_slot]++;
    if (holder.has_port)
        quota->by_port[holder.port_slot]++;
}

void quota_release(struct quota *quota, struct quota_holder holder)
{
    quota->used--;
    quota->by_client[holder.client_slot]--;
    if (holder.has_port)
        quota->by_port[holder.port_slot]--;
}
