#include "daemon/gateway/keyring.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"

struct keyring {
    const struct oscore_keys *keys;
    const struct group_keys *groups;
    struct device *group_devices[GROUP_KEYS_MAX];
    struct device *devices[]; /* of each key; NULL until a request names it */
};

struct keyring *keyring_new(const struct oscore_keys *keys, const struct group_keys *groups)
{
    struct keyring *keyring = calloc(1, sizeof *keyring + keys->count * sizeof(struct device *));

    if (!keyring)
        return NULL;
    keyring->keys = keys;
    keyring->groups = groups;
    for (size_t i = 0; i < keys->count; i++)
        if (!keys->items[i].flags.is_revoked)
            keyring->devices[i] = device_ref(device_find(&keys->items[i]));
    for (size_t i = 0; i < groups->count; i++) {
        if (!(keyring->group_devices[i] = device_get(&groups->items[i].sender))) {
            keyring_free(keyring);
            return NULL;
        }
    }
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (size_t i = 0; i < keyring->keys->count; i++)
        device_unref(keyring->devices[i]);
    for (size_t i = 0; i < GROUP_KEYS_MAX; i++)
        device_unref(keyring->group_devices[i]);
    free(keyring);
}

static int compare_id(const struct oscore_key *key, const struct doc_oscore_field *kid)
{
    const struct doc_oscore_field *own = &key->context.recipient_id;

    return key_compare(own->bytes, own->len, kid->bytes, kid->len);
}

/* Keys are sorted by ID, and then by ID Context. Returns the first that is not before these. */
static size_t lower_bound(const struct oscore_keys *keys, const struct doc_oscore_field *kid,
                          const uint8_t *context, size_t context_len)
{
    size_t low = 0, high = keys->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct doc_oscore_context *c = &keys->items[middle].context;
        int order = compare_id(&keys->items[middle], kid);

        if (order == 0)
            order = key_compare(c->id_context, c->id_context_len, context, context_len);
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct oscore_key *find_key(const struct oscore_keys *keys,
                                         const struct doc_oscore_field *kid, const uint8_t *context,
                                         size_t context_len)
{
    size_t index = lower_bound(keys, kid, context, context_len);

    if (index == keys->count)
        return NULL;
    const struct oscore_key *key = &keys->items[index];
    const struct doc_oscore_context *c = &key->context;

    if (compare_id(key, kid) != 0 || key->flags.is_revoked)
        return NULL;
    if (context)
        return c->has_id_context &&
                       key_compare(c->id_context, c->id_context_len, context, context_len) == 0
                   ? key
                   : NULL;
    bool is_alone = index + 1 == keys->count || compare_id(key + 1, kid) != 0;

    return !c->has_id_context || is_alone ? key : NULL;
}

struct device *keyring_find(struct keyring *keyring, const struct doc_oscore_option *option)
{
    const struct oscore_key *key =
        find_key(keyring->keys, &option->kid, option->kid_context, option->kid_context_len);

    if (!key)
        return NULL;
    struct device **device = &keyring->devices[key - keyring->keys->items];

    if (!*device)
        *device = device_get(key);
    return *device;
}

struct device *keyring_find_group(const struct keyring *keyring,
                                  const struct doc_oscore_option *option,
                                  const struct doc_group **group)
{
    const struct group_key *key = group_keys_find(keyring->groups, option);

    *group = key ? &key->group : NULL;
    return key ? keyring->group_devices[key - keyring->groups->items] : NULL;
}

bool keyring_has(const struct keyring *keyring, const struct device *device)
{
    const struct doc_oscore_context *c = &device->key.context;

    if (device->is_ephemeral)
        return !device->is_retired;
    const struct oscore_key *key =
        find_key(keyring->keys, &c->recipient_id, c->has_id_context ? c->id_context : NULL,
                 c->id_context_len);

    return key && keyring->devices[key - keyring->keys->items] == device;
}
