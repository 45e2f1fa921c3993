/* Keys for EDHOC and for groups. */
#include <string.h>

#include "daemon/keys/group.h"
#include "daemon/system/files.h"
#include "docctl/keygen.h"

static const uint8_t gateway_id[] = { FIRST_GATEWAY_ID }, client_id[] = { 0 };

/* The newest of the gateway's own files, or else any device's. */
static bool note_gateway_file(void *user, const char *path, struct error *error)
{
    struct pair *pair = user;
    bool has_own = text_ends_with(pair->adopted, EDHOC_OWN_SUFFIX);

    (void)error;
    if (text_ends_with(path, EDHOC_OWN_SUFFIX)
            ? !has_own || strverscmp(path, pair->adopted) > 0
            : !pair->adopted[0] && text_ends_with(path, ".gateway.edhoc"))
        text_format(pair->adopted, sizeof pair->adopted, "%s", path);
    return true;
}

/* A new device is made for the gateway key that is there already. */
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

/* A device's file or a public half will do, and then the new files lack the gateway's secret. */
static bool take_gateway_key(struct pair *pair, struct edhoc_values *values, struct error *error)
{
    struct key_text *own = &pair->files[GATEWAY_OWN];

    if (!find_gateway_file(pair, error) ||
        !(pair->adopted[0] ? edhoc_values_read(values, pair->adopted, error)
                           : edhoc_values_make_gateway(values, FIRST_GATEWAY_ID, error)))
        return false;
    if (!pair->gateway && values->of[EDHOC_GATEWAY_SECRET].given &&
        !text_ends_with(pair->adopted, EDHOC_OWN_SUFFIX)) {
        edhoc_values_own_path(values, pair->folder, own->path);
        edhoc_values_write(values, EDHOC_FILE_OWN, own->text);
    }
    return true;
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

/* keygen's file for the gateway repeats its secret, as scripts may copy or name that one alone. */
bool keygen_edhoc(struct pair *pair, struct error *error)
{
    struct edhoc_values values = { 0 };

    if (pair->own)
        edhoc_values_set_gateway(&values, pair->own);
    bool ok = (pair->own || take_gateway_key(pair, &values, error)) &&
              edhoc_values_make_device(&values, pair->id, error);

    edhoc_values_write(&values, pair->own ? EDHOC_FILE_DEVICE_PUBLIC : EDHOC_FILE_SELF_CONTAINED,
                       pair->files[GATEWAY].text);
    if (pair->as_header)
        write_edhoc_header(pair, values.of);
    else
        edhoc_values_write(&values, EDHOC_FILE_DEVICE, pair->files[DEVICE].text);
    explicit_bzero(&values, sizeof values);
    return ok;
}

static void write_member(struct pair *pair, struct key_value *values)
{
    values[GROUP_GATEWAY_SECRET].given = false;
    key_fields_write(group_fields, GROUP_FIELDS, values, pair->files[DEVICE].text, KEY_TEXT_MAX);
}

static bool add_member(struct pair *pair, struct error *error)
{
    struct group_keys keys = { .for_upstream = text_ends_with(pair->gateway, ".device.group") };
    bool ok = group_keys_load(&keys, pair->gateway, error) &&
              (keys.count == 1 ||
               fail(error, "%s has %zu groups; name the file of one", pair->gateway, keys.count));

    if (ok) {
        text_format(pair->adopted, sizeof pair->adopted, "%s", keys.items[0].sender.path);
        write_member(pair, keys.items[0].values);
    }
    group_keys_fini(&keys);
    return ok;
}

bool keygen_group(struct pair *pair, struct error *error)
{
    struct key_value values[GROUP_FIELDS] = { 0 };
    struct key_text *gateway = &pair->files[GATEWAY];

    if (pair->gateway)
        return add_member(pair, error);
    key_value_set_random(&values[GROUP_MASTER_SECRET], DOC_AEAD_KEY_LEN);
    key_value_set(&values[GROUP_ID], pair->id, sizeof pair->id);
    key_value_set(&values[GROUP_CLIENT_ID], client_id, sizeof client_id);
    key_value_set(&values[GROUP_GATEWAY_ID], gateway_id, sizeof gateway_id);
    bool ok = key_values_make(&values[GROUP_GATEWAY_CREDENTIAL], &values[GROUP_GATEWAY_SECRET],
                              (struct doc_span){ NULL, 0 }, error);

    key_fields_write(group_fields, GROUP_FIELDS, values, gateway->text, sizeof gateway->text);
    write_member(pair, values);
    explicit_bzero(values, sizeof values);
    return ok;
}
