#include "daemon/keys/group.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"

const struct key_field group_fields[GROUP_FIELDS] = {
    [GROUP_MASTER_SECRET] = { "master_secret", DOC_AEAD_KEY_LEN, 64, true },
    [GROUP_MASTER_SALT] = { "master_salt", 0, 64, false },
    [GROUP_ID] = { "group_id", 1, DOC_OSCORE_ID_CONTEXT_MAX, true },
    [GROUP_CLIENT_ID] = { "client_id", 0, DOC_OSCORE_ID_MAX, true },
    [GROUP_GATEWAY_ID] = { "gateway_id", 0, DOC_OSCORE_ID_MAX, true },
    [GROUP_GATEWAY_CREDENTIAL] = { "gateway_credential", 1, DOC_CREDENTIAL_MAX, true },
    [GROUP_MANAGER_CREDENTIAL] = { "manager_credential", 0, DOC_CREDENTIAL_MAX, false },
    [GROUP_GATEWAY_SECRET] = { "gateway_private_key", DOC_CURVE_LEN, DOC_CURVE_LEN, false },
};

static bool derive(struct group_key *key, struct error *error)
{
    const struct key_value *values = key->values, *secret = &values[GROUP_GATEWAY_SECRET];
    const struct doc_group_params params = {
        .master_secret = key_value_span(&values[GROUP_MASTER_SECRET]),
        .master_salt = key_value_span(&values[GROUP_MASTER_SALT]),
        .group_id = key_value_span(&values[GROUP_ID]),
        .client_id = key_id(values[GROUP_CLIENT_ID].bytes, values[GROUP_CLIENT_ID].len),
        .server_id = key_id(values[GROUP_GATEWAY_ID].bytes, values[GROUP_GATEWAY_ID].len),
        .server_credential = key_value_span(&values[GROUP_GATEWAY_CREDENTIAL]),
        .manager_credential = key_value_span(&values[GROUP_MANAGER_CREDENTIAL]),
        .server_secret = secret->given ? secret->bytes : NULL,
    };

    if (doc_oscore_field_equal(&params.client_id, &params.server_id))
        return fail(error, "client_id and gateway_id must differ");
    enum doc_status status = doc_group_derive(&key->group, &params);

    if (status == DOC_MISMATCH || status == DOC_INVALID)
        return fail(error, "gateway_private_key does not belong to its credential");
    return status == DOC_OK ||
           fail(error, "gateway_credential is not a CWT Claims Set with a P-256 or Ed25519 key");
}

static bool set_sender(struct group_key *key, const char *path, struct error *error)
{
    const struct doc_oscore_context *client = &key->group.keys;
    struct doc_oscore_context *gateway = &key->sender.context;

    *gateway = *client;
    memcpy(gateway->sender_key, client->recipient_key, DOC_AEAD_KEY_LEN);
    memcpy(gateway->recipient_key, client->sender_key, DOC_AEAD_KEY_LEN);
    gateway->sender_id = client->recipient_id;
    gateway->recipient_id = client->sender_id;
    key->sender.path = strdup(path);
    return key->sender.path || fail(error, "out of memory");
}

static bool check_end(const struct group_keys *keys, const struct group_key *key,
                      struct error *error)
{
    if (key->values[GROUP_GATEWAY_SECRET].given != keys->for_upstream)
        return true;
    if (keys->for_upstream)
        return fail(error, "it holds the gateway's private key; a member needs NAME.device.group");
    return fail(error, "gateway_private_key is missing; a gateway needs NAME.gateway.group");
}

static bool read_file(struct key_set *set, struct text_file *file, struct error *error)
{
    struct group_keys *keys = CONTAINER_OF(set, struct group_keys, set);

    if (keys->count == GROUP_KEYS_MAX)
        return fail(error, "there are more than %d groups", GROUP_KEYS_MAX);
    struct group_key *key = key_set_add(set, error);

    if (!key)
        return false;
    key->sender.is_volatile = set->is_file_volatile;
    key->values = calloc(GROUP_FIELDS, sizeof *key->values);
    if (!key->values)
        return fail(error, "out of memory");
    if (!key_fields_read(file, group_fields, GROUP_FIELDS, key->values, error))
        return false;
    return (check_end(keys, key, error) && derive(key, error) &&
            set_sender(key, file->path, error)) ||
           fail_within(error, "%s", file->path);
}

static bool recognise(char *line)
{
    return key_field_is(line, &group_fields[GROUP_ID]);
}

static int by_id(const void *left, const void *right)
{
    const struct key_value *a = &((const struct group_key *)left)->values[GROUP_ID];
    const struct key_value *b = &((const struct group_key *)right)->values[GROUP_ID];

    return key_compare(a->bytes, a->len, b->bytes, b->len);
}

static bool is_same(const void *left, const void *right)
{
    const struct group_key *a = left, *b = right;

    return memcmp(a->group.keys.sender_key, b->group.keys.sender_key, DOC_AEAD_KEY_LEN) == 0;
}

static void fini(void *key)
{
    key_array_free(((struct group_key *)key)->values, GROUP_FIELDS, sizeof(struct key_value));
}

bool group_keys_load(struct group_keys *keys, const char *path, struct error *error)
{
    static const struct key_kind kind = {
        .name = "Group",
        .suffix = ".group",
        .id_name = "group_id",
        .size = sizeof(struct group_key),
        .path_offset = offsetof(struct group_key, sender.path),
        .flags_offset = offsetof(struct group_key, sender.flags),
        .recognise = recognise,
        .read = read_file,
        .compare = by_id,
        .is_same = is_same,
        .fini = fini,
    };

    return key_set_load(&keys->set, &kind, path, error);
}

const struct group_key *group_keys_find(const struct group_keys *keys,
                                        const struct doc_oscore_option *option)
{
    for (size_t i = 0; i < keys->count; i++)
        if (!keys->items[i].sender.flags.is_revoked &&
            doc_group_is_addressed(&keys->items[i].group, option))
            return &keys->items[i];
    return NULL;
}

void group_keys_fini(struct group_keys *keys)
{
    key_set_fini(&keys->set);
}
