/* Keys for EDHOC and for groups. They are on P-256, which is the curve that PSA devices have. */
#include <string.h>

#include "daemon/keys/edhoc.h"
#include "daemon/keys/group.h"
#include "daemon/system/files.h"
#include "docctl/keygen.h"

/* A gateway tells devices and groups apart by random IDs. Its own needs to be nothing but short. */
enum { RANDOM_ID_LEN = 4, DRAWS_MAX = 4 };
static const uint8_t gateway_id[] = { 1 }, client_id[] = { 0 };

static void set_value(struct key_value *value, const uint8_t *bytes, size_t len)
{
    value->given = true;
    value->len = len;
    memcpy(value->bytes, bytes, len);
}

static void set_random(struct key_value *value, size_t len)
{
    value->given = true;
    value->len = len;
    random_bytes(value->bytes, len);
}

/* With a key ID for EDHOC, and without one for signing. */
static bool make_key(struct key_value *credential, struct key_value *secret, struct doc_span kid,
                     struct error *error)
{
    struct doc_writer w = { .buf = credential->bytes, .cap = sizeof credential->bytes };
    enum doc_status status = DOC_INVALID;
    struct doc_public_key key;

    for (unsigned draws = 0; status == DOC_INVALID && draws < DRAWS_MAX; draws++) {
        set_random(secret, DOC_CURVE_LEN);
        status = doc_curve_public_key(DOC_CURVE_P256, secret->bytes, &key);
    }
    if (status != DOC_OK)
        return fail(error, "OpenSSL could not make a P-256 key");
    if (kid.bytes)
        doc_credential_put_for_agreement(&w, &key, kid);
    else
        doc_credential_put_for_signing(&w, &key);
    credential->given = true;
    credential->len = w.len;
    return true;
}

/* Writes every value but one, which is the other end's secret. */
static void write_without(struct new_file *file, const struct key_field *fields, size_t count,
                          struct key_value *values, size_t left_out)
{
    bool given = values[left_out].given;

    values[left_out].given = false;
    key_fields_write(fields, count, values, file->text, sizeof file->text);
    values[left_out].given = given;
}

static bool note_gateway_file(void *user, const char *path, struct error *error)
{
    struct pair *pair = user;

    (void)error;
    if (!pair->adopted[0] && text_ends_with(path, ".gateway.edhoc"))
        text_format(pair->adopted, sizeof pair->adopted, "%s", path);
    return true;
}

/* A gateway has one key, so a new device is made for the one that is there already. */
static bool find_gateway_file(struct pair *pair, struct error *error)
{
    if (!pair->gateway) {
        /* If the folder is missing, writing to it will say so. */
        (void)folder_each(pair->folder, note_gateway_file, pair, error);
        return true;
    }
    if (!folder_each(pair->gateway, note_gateway_file, pair, error))
        text_format(pair->adopted, sizeof pair->adopted, "%s", pair->gateway);
    return pair->adopted[0] || fail(error, "%s has no NAME.gateway.edhoc", pair->gateway);
}

/* A device's file will do, and then the new files lack the gateway's secret. */
static bool adopt_gateway(const char *path, struct key_value *values, struct error *error)
{
    struct edhoc_keys keys = { .for_upstream = text_ends_with(path, ".device.edhoc") };
    bool ok = edhoc_keys_load(&keys, path, error) &&
              (keys.count > 0 || fail(error, "%s has no EDHOC key", path));
    const struct doc_span *ccs = &keys.gateway.credential.ccs;

    if (ok)
        set_value(&values[EDHOC_GATEWAY_CREDENTIAL], ccs->bytes, ccs->len);
    if (ok && keys.has_secret && !keys.for_upstream)
        set_value(&values[EDHOC_GATEWAY_SECRET], keys.secret, sizeof keys.secret);
    edhoc_keys_fini(&keys);
    return ok;
}

static bool make_edhoc_values(struct pair *pair, struct key_value *values, struct error *error)
{
    uint8_t device_id[RANDOM_ID_LEN];

    random_bytes(device_id, sizeof device_id);
    if (!find_gateway_file(pair, error) ||
        !make_key(&values[EDHOC_DEVICE_CREDENTIAL], &values[EDHOC_DEVICE_SECRET],
                  (struct doc_span){ device_id, sizeof device_id }, error))
        return false;
    if (pair->adopted[0])
        return adopt_gateway(pair->adopted, values, error);
    return make_key(&values[EDHOC_GATEWAY_CREDENTIAL], &values[EDHOC_GATEWAY_SECRET],
                    (struct doc_span){ gateway_id, sizeof gateway_id }, error);
}

static void write_edhoc_header(struct pair *pair, const struct key_value *values)
{
    static const char *const members[] = { [EDHOC_DEVICE_CREDENTIAL] = "credential",
                                           [EDHOC_GATEWAY_CREDENTIAL] = "gateway_credential",
                                           [EDHOC_DEVICE_SECRET] = "private_key" };

    keygen_begin_header(pair, "EDHOC", "doc_edhoc_key");
    for (size_t i = 0; i < COUNT_OF(members); i++)
        keygen_add_member(pair, members[i], values[i].bytes, values[i].len);
    keygen_end_header(pair);
}

bool keygen_edhoc(struct pair *pair, struct error *error)
{
    struct key_value values[EDHOC_FIELDS] = { 0 };
    bool ok = make_edhoc_values(pair, values, error);

    write_without(&pair->files[GATEWAY], edhoc_fields, EDHOC_FIELDS, values, EDHOC_DEVICE_SECRET);
    if (pair->as_header)
        write_edhoc_header(pair, values);
    else
        write_without(&pair->files[DEVICE], edhoc_fields, EDHOC_FIELDS, values,
                      EDHOC_GATEWAY_SECRET);
    explicit_bzero(values, sizeof values);
    return ok;
}

static bool add_member(struct pair *pair, struct error *error)
{
    struct group_keys keys = { .for_upstream = text_ends_with(pair->gateway, ".device.group") };
    bool ok = group_keys_load(&keys, pair->gateway, error) &&
              (keys.count == 1 ||
               fail(error, "%s has %zu groups; name the file of one", pair->gateway, keys.count));

    if (ok) {
        text_format(pair->adopted, sizeof pair->adopted, "%s", keys.items[0].sender.path);
        write_without(&pair->files[DEVICE], group_fields, GROUP_FIELDS, keys.items[0].values,
                      GROUP_GATEWAY_SECRET);
    }
    group_keys_fini(&keys);
    return ok;
}

bool keygen_group(struct pair *pair, struct error *error)
{
    struct key_value values[GROUP_FIELDS] = { 0 };
    struct new_file *gateway = &pair->files[GATEWAY];

    if (pair->gateway)
        return add_member(pair, error);
    set_random(&values[GROUP_MASTER_SECRET], DOC_AEAD_KEY_LEN);
    set_random(&values[GROUP_ID], RANDOM_ID_LEN);
    set_value(&values[GROUP_CLIENT_ID], client_id, sizeof client_id);
    set_value(&values[GROUP_GATEWAY_ID], gateway_id, sizeof gateway_id);
    bool ok = make_key(&values[GROUP_GATEWAY_CREDENTIAL], &values[GROUP_GATEWAY_SECRET],
                       (struct doc_span){ NULL, 0 }, error);

    key_fields_write(group_fields, GROUP_FIELDS, values, gateway->text, sizeof gateway->text);
    write_without(&pair->files[DEVICE], group_fields, GROUP_FIELDS, values, GROUP_GATEWAY_SECRET);
    explicit_bzero(values, sizeof values);
    return ok;
}
