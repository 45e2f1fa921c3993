#include "daemon/keys/edhoc.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"

const struct key_field edhoc_fields[EDHOC_FIELDS] = {
    [EDHOC_DEVICE_CREDENTIAL] = { "device_credential", 1, DOC_CREDENTIAL_MAX, false },
    [EDHOC_GATEWAY_CREDENTIAL] = { "gateway_credential", 1, DOC_CREDENTIAL_MAX, true },
    [EDHOC_DEVICE_SECRET] = { "device_private_key", DOC_CURVE_LEN, DOC_CURVE_LEN, false },
    [EDHOC_GATEWAY_SECRET] = { "gateway_private_key", DOC_CURVE_LEN, DOC_CURVE_LEN, false },
};

static int compare_spans(struct doc_span a, struct doc_span b)
{
    return key_compare(a.bytes, a.len, b.bytes, b.len);
}

bool edhoc_credential_read(struct doc_credential *credential, struct doc_span ccs, size_t field,
                           struct error *error)
{
    return (doc_credential_read(credential, ccs) == DOC_OK &&
            credential->key.curve == DOC_CURVE_P256 && credential->kid.bytes) ||
           fail(error, "%s is not a CWT Claims Set with a P-256 key and a key ID",
                edhoc_fields[field].name);
}

/* One allocation holds the path, the credential and the gateway's. */
static bool set_key(struct edhoc_key *key, const struct key_value *values, size_t field,
                    const char *path, struct error *error)
{
    const struct key_value *own = &values[field], *gateway = &values[EDHOC_GATEWAY_CREDENTIAL];
    size_t path_size = strlen(path) + 1;

    key->path = malloc(path_size + own->len + gateway->len);
    if (!key->path)
        return fail(error, "out of memory");
    uint8_t *ccs = mempcpy(key->path, path, path_size);

    key->gateway_ccs.bytes =
        memcpy(mempcpy(ccs, own->bytes, own->len), gateway->bytes, gateway->len);
    key->gateway_ccs.len = gateway->len;
    return edhoc_credential_read(&key->credential, (struct doc_span){ ccs, own->len }, field,
                                 error);
}

bool edhoc_secret_check(const struct doc_credential *credential, const struct key_value *values,
                        size_t field, struct error *error)
{
    if (!values[field].given)
        return fail(error, "%s is missing", edhoc_fields[field].name);
    return doc_credential_check_secret(credential, values[field].bytes) == DOC_OK ||
           fail(error, "%s does not belong to its credential", edhoc_fields[field].name);
}

static size_t index_of_own(const struct edhoc_keys *keys, struct doc_span ccs)
{
    size_t i = 0;

    while (i < keys->own_count && compare_spans(keys->own[i].key.credential.ccs, ccs) != 0)
        i++;
    return i;
}

bool edhoc_keys_has_own(const struct edhoc_keys *keys, struct doc_span ccs)
{
    return index_of_own(keys, ccs) < keys->own_count;
}

static bool take_own(struct edhoc_keys *keys, const struct doc_credential *credential,
                     const struct key_value *values, const char *path, struct error *error)
{
    const uint8_t *secret = values[EDHOC_GATEWAY_SECRET].bytes;
    size_t index = index_of_own(keys, credential->ccs);
    struct edhoc_own_key own = { .has_own_file = !values[EDHOC_DEVICE_CREDENTIAL].given,
                                 .key.flags.is_skippable = keys->skips_faults };

    /* Checking takes curve arithmetic, and a gateway's files may all repeat its secret. */
    bool is_known = index < keys->own_count;
    if (!(is_known && memcmp(keys->own[index].secret, secret, DOC_CURVE_LEN) == 0) &&
        !edhoc_secret_check(credential, values, EDHOC_GATEWAY_SECRET, error))
        return false;
    if (is_known && !own.has_own_file)
        return true;
    /* Stray files must leave a place for the gateway's own. */
    if (!is_known && index >= (own.has_own_file ? EDHOC_OWN_MAX : EDHOC_OWN_MAX / 2))
        return fail(error, "it brings one gateway key too many");
    if (!set_key(&own.key, values, EDHOC_GATEWAY_CREDENTIAL, path, error))
        return false;
    free(keys->own[index].key.path);
    keys->own[index] = own;
    memcpy(keys->own[index].secret, secret, DOC_CURVE_LEN);
    keys->own_count += !is_known;
    return true;
}

static bool take_device(struct edhoc_keys *keys, const struct key_value *values, const char *path,
                        struct error *error)
{
    if (!values[EDHOC_DEVICE_CREDENTIAL].given)
        return fail(error, "device_credential is missing");
    struct edhoc_key *key = key_set_add(&keys->set, error);

    if (!key || !set_key(key, values, EDHOC_DEVICE_CREDENTIAL, path, error))
        return false;
    if (!keys->for_upstream)
        return true;
    memcpy(keys->secret, values[EDHOC_DEVICE_SECRET].bytes, DOC_CURVE_LEN);
    return edhoc_secret_check(&key->credential, values, EDHOC_DEVICE_SECRET, error);
}

static bool take_values(struct edhoc_keys *keys, const struct key_value *values, const char *path,
                        struct error *error)
{
    bool has_own = values[EDHOC_GATEWAY_SECRET].given;
    struct doc_credential gateway;

    if (keys->for_upstream && has_own)
        return fail(error, "it holds the gateway's private key; a device needs NAME.device.edhoc");
    if (!keys->for_upstream && values[EDHOC_DEVICE_SECRET].given)
        return fail(error, "it holds a device's private key; a gateway needs NAME.gateway.edhoc");
    if (!edhoc_credential_read(&gateway, key_value_span(&values[EDHOC_GATEWAY_CREDENTIAL]),
                               EDHOC_GATEWAY_CREDENTIAL, error))
        return false;
    if ((!has_own || values[EDHOC_DEVICE_CREDENTIAL].given) &&
        !take_device(keys, values, path, error))
        return false;
    return !has_own || take_own(keys, &gateway, values, path, error);
}

static bool read_file(struct key_set *set, struct text_file *file, struct error *error)
{
    struct edhoc_keys *keys = CONTAINER_OF(set, struct edhoc_keys, set);
    struct key_value values[EDHOC_FIELDS] = { 0 };
    bool ok =
        key_fields_read(file, edhoc_fields, EDHOC_FIELDS, values, error) &&
        (take_values(keys, values, file->path, error) || fail_within(error, "%s", file->path));

    explicit_bzero(values, sizeof values);
    return ok;
}

static bool recognise(char *line)
{
    return key_field_is(line, &edhoc_fields[EDHOC_DEVICE_CREDENTIAL]);
}

static int by_kid(const void *a, const void *b)
{
    return compare_spans(((const struct edhoc_key *)a)->credential.kid,
                         ((const struct edhoc_key *)b)->credential.kid);
}

static bool is_same(const void *a, const void *b)
{
    return compare_spans(((const struct edhoc_key *)a)->credential.ccs,
                         ((const struct edhoc_key *)b)->credential.ccs) == 0;
}

static void set_gateway_view(struct edhoc_keys *keys)
{
    keys->has_secret = keys->for_upstream ? keys->count > 0 : keys->own_count > 0;
    keys->gateway = keys->own[0].key;
    if (keys->own_count > 0 || keys->count == 0)
        return;
    keys->gateway.path = keys->items[0].path;
    (void)doc_credential_read(&keys->gateway.credential, keys->items[0].gateway_ccs);
}

bool edhoc_keys_load(struct edhoc_keys *keys, const char *path, struct error *error)
{
    static const struct key_kind kind = {
        .name = "EDHOC",
        .suffix = ".edhoc",
        .own_suffix = EDHOC_OWN_SUFFIX,
        .id_name = "key ID",
        .size = sizeof(struct edhoc_key),
        .path_offset = offsetof(struct edhoc_key, path),
        .flags_offset = offsetof(struct edhoc_key, flags),
        .recognise = recognise,
        .read = read_file,
        .compare = by_kid,
        .is_same = is_same,
    };

    if (!key_set_load(&keys->set, &kind, path, error))
        return false;
    set_gateway_view(keys);
    return true;
}

/* Of two keys with one ID, the gateway's is the one that most devices were made for. */
static size_t standing_of(const struct edhoc_keys *keys, const struct edhoc_own_key *own)
{
    size_t devices = 0;

    for (size_t i = 0; i < keys->count; i++)
        devices += compare_spans(keys->items[i].gateway_ccs, own->key.credential.ccs) == 0;
    return 2 * devices + own->has_own_file;
}

static bool drop_own(struct edhoc_keys *keys, size_t index, const char *rival, struct error *error)
{
    struct edhoc_own_key *own = &keys->own[index];

    /* A device's file is named later, by check_gateway. */
    bool ok =
        !own->has_own_file ||
        fail(error, "%s: it has the same key ID as the gateway key in %s", own->key.path, rival) ||
        (own->key.flags.is_skippable && key_set_skip(&keys->set, error));

    free(own->key.path);
    memmove(own, own + 1, (--keys->own_count - index) * sizeof *own);
    explicit_bzero(&keys->own[keys->own_count], sizeof *own);
    return ok;
}

static bool drop_own_twins(struct edhoc_keys *keys, struct error *error)
{
    for (size_t i = 0; i < keys->own_count; i++) {
        for (size_t k = i + 1; k < keys->own_count; k++) {
            if (by_kid(&keys->own[i].key, &keys->own[k].key) != 0)
                continue;
            bool keeps_first = standing_of(keys, &keys->own[i]) >= standing_of(keys, &keys->own[k]);

            if (!drop_own(keys, keeps_first ? k : i, keys->own[keeps_first ? i : k].key.path,
                          error))
                return false;
            k = i;
        }
    }
    return true;
}

static bool check_gateway(const struct key_set *set, size_t index, struct error *error)
{
    const struct edhoc_keys *keys = CONTAINER_OF(set, struct edhoc_keys, set);
    const char *own = keys->own[keys->own_count - 1].key.path;

    return edhoc_keys_has_own(keys, keys->items[index].gateway_ccs) ||
           fail(error,
                "%s: it was made for another gateway key than %s; make it again with "
                "\"docctl device add\"",
                keys->items[index].path, own);
}

bool edhoc_keys_settle(struct edhoc_keys *keys, struct error *error)
{
    if (keys->own_count == 0)
        return true;
    if (!drop_own_twins(keys, error))
        return false;
    qsort(keys->own, keys->own_count, sizeof *keys->own, by_kid);
    set_gateway_view(keys);
    return key_set_filter(&keys->set, check_gateway, error);
}

struct doc_edhoc_identity edhoc_keys_own(const struct edhoc_keys *keys,
                                         const struct doc_oscore_field *connection_id)
{
    struct doc_span wanted = { connection_id->bytes, connection_id->len };
    const struct edhoc_own_key *own = &keys->own[keys->own_count - 1];

    while (own > keys->own && compare_spans(own->key.credential.kid, wanted) != 0)
        own--;
    return (struct doc_edhoc_identity){ &own->key.credential, own->secret };
}

const struct edhoc_key *edhoc_keys_find(const struct edhoc_keys *keys, struct doc_span kid)
{
    const struct edhoc_key wanted = { .credential.kid = kid };

    return key_set_find(&keys->set, &wanted);
}

void edhoc_keys_fini(struct edhoc_keys *keys)
{
    key_set_fini(&keys->set);
    for (size_t i = 0; i < keys->own_count; i++)
        free(keys->own[i].key.path);
    explicit_bzero(keys, sizeof *keys);
}
