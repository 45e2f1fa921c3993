#include "daemon/config/identity.h"

#include <stdlib.h>
#include <string.h>

static struct address *copy_addresses(struct addresses *list, struct address *to)
{
    if (list->count > 0)
        memcpy(to, list->items, list->count * sizeof *to);
    list->items = to;
    return to + list->count;
}

static struct config *as_loaded(struct config *config)
{
    return config->base ? config->base : config;
}

struct upstream_config *upstream_config_copy(const struct upstream_config *upstream)
{
    size_t count = upstream->addresses.count + upstream->bootstrap.count;
    struct upstream_config *copy = malloc(sizeof *copy + count * sizeof(struct address));

    if (!copy)
        return NULL;
    *copy = *upstream;
    copy_addresses(&copy->bootstrap, copy_addresses(&copy->addresses, (void *)(copy + 1)));
    copy->owner = as_loaded(copy->owner);
    config_ref(copy->owner)->upstream_references++;
    return copy;
}

void upstream_config_free(struct upstream_config *copy)
{
    copy->owner->upstream_references--;
    config_unref(copy->owner);
    explicit_bzero(copy, sizeof *copy);
    free(copy);
}

static bool same_addresses(const struct addresses *a, const struct addresses *b)
{
    size_t i = 0;

    while (i < a->count && i < b->count && address_equal(&a->items[i], &b->items[i]))
        i++;
    return i == a->count && i == b->count;
}

static bool same_chain(const STACK_OF(X509) * a, const STACK_OF(X509) * b)
{
    int i = 0, count = sk_X509_num(a);

    while (i < count && i < sk_X509_num(b) &&
           X509_cmp(sk_X509_value(a, i), sk_X509_value(b, i)) == 0)
        i++;
    return count == sk_X509_num(b) && i >= count;
}

static bool same_span(struct doc_span a, struct doc_span b)
{
    return a.len == b.len && doc_equal(a.bytes, b.bytes, a.len);
}

static bool same_member(const struct doc_group *a, const struct doc_group *b)
{
    return doc_oscore_field_equal(&a->keys.sender_id, &b->keys.sender_id) &&
           same_span(a->manager_credential, b->manager_credential);
}

/* For two that trust alike, and so have the same kinds of key: whether we are the same client. */
static bool same_client(const struct security *a, const struct security *b)
{
    if (a->oscore.count != b->oscore.count || a->edhoc.count != b->edhoc.count ||
        a->group.count != b->group.count || a->psk.count != b->psk.count)
        return false;
    if (a->oscore.count && (strcmp(a->oscore.items->path, b->oscore.items->path) != 0 ||
                            memcmp(a->oscore.items->context.sender_key,
                                   b->oscore.items->context.sender_key, DOC_AEAD_KEY_LEN) != 0))
        return false;
    if (a->edhoc.count &&
        !same_span(a->edhoc.items->credential.ccs, b->edhoc.items->credential.ccs))
        return false;
    if (a->group.count && !same_member(&a->group.items->group, &b->group.items->group))
        return false;
    return (!a->psk.count || strcmp(a->psk.items->identity, b->psk.items->identity) == 0) &&
           same_chain(a->credentials.chain, b->credentials.chain);
}

static bool same_state(const struct sequence_settings *a, const struct sequence_settings *b)
{
    return strcmp(a->directory, b->directory) == 0 && a->instance == b->instance &&
           a->instance_count == b->instance_count;
}

static bool same_way(const struct upstream_config *a, const struct upstream_config *b)
{
    return strcmp(a->uri.text, b->uri.text) == 0 &&
           strcmp(a->proxy ? a->proxy->text : "", b->proxy ? b->proxy->text : "") == 0 &&
           same_addresses(&a->addresses, &b->addresses) &&
           same_addresses(&a->bootstrap, &b->bootstrap) && strcmp(a->link, b->link) == 0 &&
           strcmp(a->interface, b->interface) == 0 && a->firewall_mark == b->firewall_mark;
}

static bool uses_system_authorities(const struct upstream_config *upstream)
{
    return (scheme_traits(upstream_config_next_hop(upstream)->scheme) & TRAIT_TLS) &&
           !upstream->security.psk.count && !upstream->security.credentials.authorities;
}

bool upstream_config_is_same(const struct upstream_config *a, const struct upstream_config *b)
{
    /* Those are not read with the configuration, so any reload may have changed them. */
    if (uses_system_authorities(a) && as_loaded(a->owner) != as_loaded(b->owner))
        return false;
    return same_way(a, b) && security_trusts_alike(&a->security, &b->security) &&
           same_client(&a->security, &b->security) &&
           same_state(&a->owner->resolver.state, &b->owner->resolver.state) &&
           a->method == b->method && a->format == b->format && a->block_size == b->block_size &&
           a->confirmable == b->confirmable && a->datagrams == b->datagrams &&
           a->padding == b->padding && a->ttl_mode == b->ttl_mode;
}
