#include "daemon/keys/edhoc.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"

const struct key_field edhoc_fields[EDHOC_FIELDS] = {
    [EDHOC_DEVICE_CREDENTIAL] = { "device_credential", 1, DOC_CREDENTIAL_MAX, true },
    [EDHOC_GATEWAY_CREDENTIAL] = { "gateway_credential", 1, DOC_CREDENTIAL_MAX, true },
    [EDHOC_DEVICE_SECRET] = { "device_private_key", DOC_CURVE_LEN, DOC_CURVE_LEN, false },
    [EDHOC_GATEWAY_SECRET] = { "gateway_private_key", DOC_CURVE_LEN, DOC_CURVE_LEN, false },
};

static int compare_spans(struct doc_span a, struct doc_span b)
{
    return key_compare(a.bytes, a.len, b.bytes, b.len);
}

/* One allocation holds the path, and the credential after it. */
static bool set_key(struct edhoc_key *key, const struct key_value *values, size_t field,
                    const char *path, struct error *error)
{
    const struct key_value *value = &values[field];
    size_t path_size = strlen(path) + 1;

    key->path = malloc(path_size + value->len);
    if (!key->path)
        return fail(error, "out of memory");
    memcpy(key->path, path, path_size);
    struct doc_span ccs = { memcpy(key->path + path_size, value->bytes, value->len), value->len };

    return (doc_credential_read(&key->credential, ccs) == DOC_OK &&
            key->credential.key.curve == DOC_CURVE_P256 && key->credential.kid.bytes) ||
           fail(error, "%s is not a CWT Claims Set with a P-256 key and a key ID",
                edhoc_fields[field].name);
}

static bool add_device(struct edhoc_keys *keys, const struct key_value *values, const char *path,
                       struct error *error)
{
    struct edhoc_key *items = key_array_grow(keys->items, keys->count, sizeof *items, error);

    if (!items)
        return false;
    keys->items = items;
    return set_key(&items[keys->count++], values, EDHOC_DEVICE_CREDENTIAL, path, error);
}

static bool take_gateway(struct edhoc_keys *keys, const struct key_value *values, const char *path,
                         struct error *error)
{
    if (!keys->gateway.path)
        return set_key(&keys->gateway, values, EDHOC_GATEWAY_CREDENTIAL, path, error);
    return compare_spans(keys->gateway.credential.ccs,
                         key_value_span(&values[EDHOC_GATEWAY_CREDENTIAL])) == 0 ||
           fail(error,
                "it was made for another gateway key than %s; make it again with "
                "\"docctl keygen edhoc NAME --gateway %s\"",
                keys->gateway.path, keys->gateway.path);
}

static bool take_secret(struct edhoc_keys *keys, const struct key_value *values,
                        struct error *error)
{
    size_t field = keys->for_upstream ? EDHOC_DEVICE_SECRET : EDHOC_GATEWAY_SECRET;
    const struct edhoc_key *own =
        keys->for_upstream ? &keys->items[keys->count - 1] : &keys->gateway;
    const struct key_value *secret = &values[field];

    if (!secret->given)
        return !keys->for_upstream || fail(error, "%s is missing", edhoc_fields[field].name);
    /* Checking takes curve arithmetic, and a gateway's files may all repeat its secret. */
    if (keys->has_secret && memcmp(keys->secret, secret->bytes, DOC_CURVE_LEN) == 0)
        return true;
    if (doc_credential_check_secret(&own->credential, secret->bytes) != DOC_OK)
        return fail(error, "%s does not belong to its credential", edhoc_fields[field].name);
    memcpy(keys->secret, secret->bytes, DOC_CURVE_LEN);
    keys->has_secret = true;
    return true;
}

static bool take_values(struct edhoc_keys *keys, const struct key_value *values, const char *path,
                        struct error *error)
{
    if (keys->for_upstream && values[EDHOC_GATEWAY_SECRET].given)
        return fail(error, "it holds the gateway's private key; a device needs NAME.device.edhoc");
    if (!keys->for_upstream && values[EDHOC_DEVICE_SECRET].given)
        return fail(error, "it holds a device's private key; a gateway needs NAME.gateway.edhoc");
    return add_device(keys, values, path, error) && take_gateway(keys, values, path, error) &&
           take_secret(keys, values, error);
}

static bool read_file(void *keys, struct text_file *file, struct error *error)
{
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

bool edhoc_keys_load(struct edhoc_keys *keys, const char *path, struct error *error)
{
    static const struct key_kind kind = { "EDHOC", ".edhoc", recognise, read_file };

    keys->configured = true;
    if (!key_files_load(&kind, keys, keys->for_upstream, path, error))
        return false;
    const struct edhoc_key *twin =
        key_array_sort(keys->items, keys->count, sizeof *keys->items, by_kid);

    return !twin || fail(error, "%s and %s have the same key ID; make a new key for one",
                         twin[0].path, twin[1].path);
}

const struct edhoc_key *edhoc_keys_find(const struct edhoc_keys *keys, struct doc_span kid)
{
    const struct edhoc_key wanted = { .credential.kid = kid };

    return keys->count ? bsearch(&wanted, keys->items, keys->count, sizeof wanted, by_kid) : NULL;
}

void edhoc_keys_fini(struct edhoc_keys *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        free(keys->items[i].path);
    free(keys->items);
    free(keys->gateway.path);
    explicit_bzero(keys, sizeof *keys);
}
