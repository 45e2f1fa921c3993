#include "docctl/key_values.h"

#include <string.h>

enum { DRAWS_MAX = 4 };

void key_value_set(struct key_value *value, const uint8_t *bytes, size_t len)
{
    value->given = true;
    value->len = len;
    memcpy(value->bytes, bytes, len);
}

void key_value_set_random(struct key_value *value, size_t len)
{
    value->given = true;
    value->len = len;
    random_bytes(value->bytes, len);
}

bool key_values_make(struct key_value *credential, struct key_value *secret, struct doc_span kid,
                     struct error *error)
{
    struct doc_writer w = { .buf = credential->bytes, .cap = sizeof credential->bytes };
    enum doc_status status = DOC_INVALID;
    struct doc_public_key key;

    for (unsigned draws = 0; status == DOC_INVALID && draws < DRAWS_MAX; draws++) {
        key_value_set_random(secret, DOC_CURVE_LEN);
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

bool edhoc_values_make_device(struct edhoc_values *values, const uint8_t id[KEY_ID_LEN],
                              struct error *error)
{
    return key_values_make(&values->of[EDHOC_DEVICE_CREDENTIAL], &values->of[EDHOC_DEVICE_SECRET],
                           (struct doc_span){ id, KEY_ID_LEN }, error);
}

bool edhoc_values_make_gateway(struct edhoc_values *values, uint8_t id, struct error *error)
{
    return key_values_make(&values->of[EDHOC_GATEWAY_CREDENTIAL], &values->of[EDHOC_GATEWAY_SECRET],
                           (struct doc_span){ &id, 1 }, error);
}

void edhoc_values_set_gateway(struct edhoc_values *values, const struct edhoc_own_key *own)
{
    const struct doc_span *ccs = &own->key.credential.ccs;

    key_value_set(&values->of[EDHOC_GATEWAY_CREDENTIAL], ccs->bytes, ccs->len);
    key_value_set(&values->of[EDHOC_GATEWAY_SECRET], own->secret, sizeof own->secret);
}

static bool check_end(const struct edhoc_values *values, size_t field, size_t secret_field,
                      struct error *error)
{
    struct doc_credential credential;

    if (!values->of[field].given && !values->of[secret_field].given)
        return true;
    return edhoc_credential_read(&credential, key_value_span(&values->of[field]), field, error) &&
           (!values->of[secret_field].given ||
            edhoc_secret_check(&credential, values->of, secret_field, error));
}

bool edhoc_values_read(struct edhoc_values *values, const char *path, struct error *error)
{
    struct text_file file;

    *values = (struct edhoc_values){ 0 };
    if (!text_file_open(&file, path, error))
        return false;
    bool ok = key_fields_read(&file, edhoc_fields, EDHOC_FIELDS, values->of, error);

    text_file_close(&file);
    return ok && ((check_end(values, EDHOC_DEVICE_CREDENTIAL, EDHOC_DEVICE_SECRET, error) &&
                   check_end(values, EDHOC_GATEWAY_CREDENTIAL, EDHOC_GATEWAY_SECRET, error)) ||
                  fail_within(error, "%s", path));
}

void edhoc_values_write(const struct edhoc_values *values, enum edhoc_file file,
                        char out[KEY_TEXT_MAX])
{
    struct edhoc_values chosen = *values;

    for (unsigned i = 0; i < EDHOC_FIELDS; i++)
        chosen.of[i].given = chosen.of[i].given && (file & 1U << i);
    key_fields_write(edhoc_fields, EDHOC_FIELDS, chosen.of, out, KEY_TEXT_MAX);
    explicit_bzero(&chosen, sizeof chosen);
}

void edhoc_values_own_path(const struct edhoc_values *values, const char *folder,
                           char out[PATH_MAX])
{
    struct doc_credential credential = { 0 };

    (void)doc_credential_read(&credential, key_value_span(&values->of[EDHOC_GATEWAY_CREDENTIAL]));
    text_format(out, PATH_MAX, "%s/gateway-%u" EDHOC_OWN_SUFFIX, folder,
                credential.kid.len ? credential.kid.bytes[credential.kid.len - 1] : 0);
}
