#include "tests/fuzz/keys.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "daemon/keys/edhoc.h"
#include "daemon/keys/group.h"
#include "tests/fuzz/requests.h"

static const struct doc_span master_secret = { (const uint8_t *)"a group's secret", 16 };
static const struct doc_span group_id = { (const uint8_t *)"g", 1 };

const struct doc_edhoc_identity *identity_of(enum end end)
{
    static struct {
        uint8_t secret[DOC_CURVE_LEN], ccs[DOC_CREDENTIAL_MAX];
        struct doc_credential credential;
        struct doc_edhoc_identity identity;
    } ends[2];
    struct doc_writer w = { ends[end].ccs, DOC_CREDENTIAL_MAX, 0, false };
    struct doc_public_key key;
    uint8_t *secret = ends[end].secret;

    if (ends[end].identity.secret)
        return &ends[end].identity;
    memset(secret, 1 + (int)end, DOC_CURVE_LEN);
    CHECK(doc_curve_public_key(DOC_CURVE_P256, secret, &key) == DOC_OK);
    doc_credential_put_for_agreement(&w, &key, (struct doc_span){ secret, 1 });
    CHECK(doc_credential_read(&ends[end].credential, (struct doc_span){ w.buf, w.len }) == DOC_OK);
    ends[end].identity = (struct doc_edhoc_identity){ &ends[end].credential, secret };
    return &ends[end].identity;
}

const struct doc_group *member_group(void)
{
    static struct doc_group group;
    struct doc_group_params params = { .master_secret = master_secret,
                                       .group_id = group_id,
                                       .client_id = { 1, "g" },
                                       .server_credential = identity_of(GATEWAY)->credential->ccs };

    if (!group.server.ccs.bytes)
        CHECK(doc_group_derive(&group, &params) == DOC_OK);
    return &group;
}

static struct key_value value_of(struct doc_span span)
{
    struct key_value value = { .given = true, .len = span.len };

    doc_copy(value.bytes, span.bytes, span.len);
    return value;
}

static const char *file_of(const struct key_field *fields, size_t count,
                           const struct key_value *values)
{
    static char text[2048];

    key_fields_write(fields, count, values, text, sizeof text);
    return text;
}

static struct key_value secret_of(enum end owner, enum end reader)
{
    struct key_value value =
        value_of((struct doc_span){ identity_of(owner)->secret, DOC_CURVE_LEN });

    value.given = owner == reader;
    return value;
}

const char *edhoc_key_file(enum end end)
{
    const struct key_value values[EDHOC_FIELDS] = {
        [EDHOC_DEVICE_CREDENTIAL] = value_of(identity_of(DEVICE)->credential->ccs),
        [EDHOC_GATEWAY_CREDENTIAL] = value_of(identity_of(GATEWAY)->credential->ccs),
        [EDHOC_DEVICE_SECRET] = secret_of(DEVICE, end),
        [EDHOC_GATEWAY_SECRET] = secret_of(GATEWAY, end),
    };

    return file_of(edhoc_fields, EDHOC_FIELDS, values);
}

const char *group_key_file(enum end end)
{
    const struct key_value values[GROUP_FIELDS] = {
        [GROUP_MASTER_SECRET] = value_of(master_secret),
        [GROUP_ID] = value_of(group_id),
        [GROUP_CLIENT_ID] = value_of(group_id),
        [GROUP_GATEWAY_ID] = { .given = true },
        [GROUP_GATEWAY_CREDENTIAL] = value_of(identity_of(GATEWAY)->credential->ccs),
        [GROUP_GATEWAY_SECRET] = secret_of(GATEWAY, end),
    };

    return file_of(group_fields, GROUP_FIELDS, values);
}

static void write_text(const char *name, const char *text)
{
    file_write(name, text, strlen(text));
}

void key_files_write(void)
{
    write_text("a.oscore", GATEWAY_KEY_FILE);
    write_text("a.psk", PSK_FILE);
    write_text("a.edhoc", edhoc_key_file(GATEWAY));
    write_text("a.group", group_key_file(GATEWAY));
    write_text("d.oscore", DEVICE_KEY_FILE);
    write_text("d.edhoc", edhoc_key_file(DEVICE));
    write_text("d.group", group_key_file(DEVICE));
}

static X509 *make_certificate(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_EXTENSION *address = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "IP:192.0.2.9");

    CHECK(
        X509_set_version(certificate, X509_VERSION_3) &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"docd", -1, -1, 0) &&
        X509_set_issuer_name(certificate, name) &&
        ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
        ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
        X509_add_ext(certificate, address, -1) && X509_set_pubkey(certificate, key) &&
        X509_sign(certificate, key, EVP_sha256()));
    X509_EXTENSION_free(address);
    return certificate;
}

void certificate_files_write(void)
{
    static bool is_done;

    if (is_done)
        return;
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = make_certificate(key);
    BIO *pem = BIO_new_file("a.pem", "w"), *secret = BIO_new_file("a.key", "w");

    is_done = PEM_write_bio_X509(pem, certificate) &&
              PEM_write_bio_PrivateKey(secret, key, NULL, NULL, 0, NULL, NULL);
    CHECK(is_done);
    BIO_free(pem);
    BIO_free(secret);
    X509_free(certificate);
    EVP_PKEY_free(key);
}
