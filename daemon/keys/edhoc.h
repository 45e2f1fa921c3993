/*
 * EDHOC key files. A device's has its own credential and secret, and the gateway's credential. The
 * gateway has one for each device, with both credentials, and one for each key of its own. A
 * device's file on the gateway may repeat the gateway's secret.
 */
#ifndef DOCD_KEYS_EDHOC_H
#define DOCD_KEYS_EDHOC_H

#include "daemon/keys/fields.h"
#include "daemon/keys/key_set.h"
#include "src/edhoc/edhoc.h"

/* Not .edhoc, so that a docd that does not know the file passes over it. */
#define EDHOC_OWN_SUFFIX ".edhoc-key"

enum {
    EDHOC_DEVICE_CREDENTIAL,
    EDHOC_GATEWAY_CREDENTIAL,
    EDHOC_DEVICE_SECRET,
    EDHOC_GATEWAY_SECRET,
    EDHOC_FIELDS,
};

enum { EDHOC_OWN_MAX = 8 };

extern const struct key_field edhoc_fields[EDHOC_FIELDS];

/* A credential, and the file that it came from. The bytes lie behind the path. */
struct edhoc_key {
    char *path;
    struct doc_credential credential;
    struct doc_span gateway_ccs; /* the gateway credential that the file names */
    struct key_flags flags;
};

struct edhoc_own_key {
    struct edhoc_key key;
    uint8_t secret[DOC_CURVE_LEN];
    bool has_own_file; /* otherwise key.path is the first device's file that repeats it */
};

struct edhoc_keys {
    KEY_SET_OF(struct edhoc_key *);          /* devices */
    struct edhoc_own_key own[EDHOC_OWN_MAX]; /* a gateway's; when settled, the oldest is first */
    size_t own_count;
    /* A view of the oldest of those, or else of the first file's; zeroed if there was none. */
    struct edhoc_key gateway;
    bool has_secret;
    uint8_t secret[DOC_CURVE_LEN]; /* the device's, if for_upstream is set */
};

/* As those in keys.h. */
bool edhoc_keys_load(struct edhoc_keys *keys, const char *path, struct error *error);
const struct edhoc_key *edhoc_keys_find(const struct edhoc_keys *keys, struct doc_span kid);
void edhoc_keys_fini(struct edhoc_keys *keys);

/* For a gateway, after the last load: skips or refuses the files that are for another gateway. */
bool edhoc_keys_settle(struct edhoc_keys *keys, struct error *error);
bool edhoc_keys_has_own(const struct edhoc_keys *keys, struct doc_span ccs);

/*
 * The gateway's key for a handshake. It must choose before it knows the device, so a device names
 * the key's ID by its connection ID. One that does not gets the oldest. There must be a key.
 */
struct doc_edhoc_identity edhoc_keys_own(const struct edhoc_keys *keys,
                                         const struct doc_oscore_field *connection_id);

/* Reads a credential that must be fit for EDHOC. It borrows the value. */
bool edhoc_credential_read(struct doc_credential *credential, struct doc_span ccs, size_t field,
                           struct error *error);
/* Fails unless that field of a file is given, and is the credential's secret. */
bool edhoc_secret_check(const struct doc_credential *credential, const struct key_value *values,
                        size_t field, struct error *error);

#endif
