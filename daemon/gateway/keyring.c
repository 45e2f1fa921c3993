#include "daemon/gateway/keyring.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_MAX_LEN = 1 + DOC_OSCORE_ID_MAX + 1 + DOC_OSCORE_ID_CONTEXT_MAX };

/* A kid and a kid context, as bytes that can be compared. */
struct name {
    uint8_t len;
    uint8_t bytes[NAME_MAX_LEN];
};

struct entry {
    struct table_node node;
    struct name name;
    bool is_alias;         /* it leaves out the key's ID Context, and holds no reference */
    struct device *device; /* NULL for an alias that several keys would have */
};

struct keyring {
    struct table table;
    const struct group_keys *groups;
    struct device *group_devices[GROUP_KEYS_MAX];
    size_t count;
    struct entry entries[];
};

static struct name name_of(const struct doc_oscore_field *kid, const uint8_t *context, size_t len)
{
    struct name name;
    struct doc_writer w = { .buf = name.bytes, .cap = sizeof name.bytes };

    doc_writer_u8(&w, kid->len);
    doc_writer_bytes(&w, kid->bytes, kid->len);
    if (context) {
        doc_writer_u8(&w, 0);
        doc_writer_bytes(&w, context, len);
    }
    name.len = w.failed ? 0 : (uint8_t)w.len;
    return name;
}

static struct name full_name_of(const struct doc_oscore_context *c)
{
    return name_of(&c->recipient_id, c->has_id_context ? c->id_context : NULL, c->id_context_len);
}

static struct entry *find(const struct keyring *keyring, const struct name *name)
{
    for (struct table_node *node = table_first(&keyring->table, hash_bytes(name->bytes, name->len));
         node; node = table_next(node)) {
        struct entry *entry = CONTAINER_OF(node, struct entry, node);

        if (entry->name.len == name->len && memcmp(entry->name.bytes, name->bytes, name->len) == 0)
            return entry;
    }
    return NULL;
}

static bool add(struct keyring *keyring, struct name name, struct device *device, bool is_alias)
{
    struct entry *entry = &keyring->entries[keyring->count++];

    *entry = (struct entry){ .name = name, .is_alias = is_alias, .device = device };
    return device && table_insert(&keyring->table, &entry->node, hash_bytes(name.bytes, name.len));
}

static bool add_alias(struct keyring *keyring, struct device *device)
{
    struct name name = name_of(&device->key.context.recipient_id, NULL, 0);
    struct entry *rival = find(keyring, &name);

    if (rival && rival->is_alias)
        rival->device = NULL;
    return rival || add(keyring, name, device, true);
}

struct keyring *keyring_new(const struct oscore_keys *keys, const struct group_keys *groups)
{
    size_t room = keys->count;

    for (size_t i = 0; i < keys->count; i++)
        room += keys->items[i].context.has_id_context;

    struct keyring *keyring = calloc(1, sizeof *keyring + room * sizeof(struct entry));
    bool ok = keyring != NULL;

    for (size_t i = 0; ok && i < keys->count; i++)
        ok = keys->items[i].flags.is_revoked || add(keyring, full_name_of(&keys->items[i].context),
                                                    device_get(&keys->items[i]), false);
    for (size_t i = 0, named = ok ? keyring->count : 0; ok && i < named; i++)
        ok = add_alias(keyring, keyring->entries[i].device);
    for (size_t i = 0; ok && i < groups->count; i++)
        ok = (keyring->group_devices[i] = device_get(&groups->items[i].sender)) != NULL;
    if (ok) {
        keyring->groups = groups;
        return keyring;
    }
    keyring_free(keyring);
    return NULL;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (size_t i = 0; i < keyring->count; i++)
        if (!keyring->entries[i].is_alias)
            device_unref(keyring->entries[i].device);
    for (size_t i = 0; i < GROUP_KEYS_MAX; i++)
        device_unref(keyring->group_devices[i]);
    table_fini(&keyring->table);
    free(keyring);
}

struct device *keyring_find(const struct keyring *keyring, const struct doc_oscore_option *option)
{
    struct name name = name_of(&option->kid, option->kid_context, option->kid_context_len);
    const struct entry *entry = find(keyring, &name);

    return entry ? entry->device : NULL;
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
    struct name name = full_name_of(&device->key.context);
    const struct entry *entry = find(keyring, &name);

    return device->is_ephemeral ? !device->is_retired : entry && entry->device == device;
}
