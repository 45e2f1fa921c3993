/* EDHOC key files. Each has a device's and its gateway's credential, and at most one's secret. */
#ifndef DOCD_KEYS_EDHOC_H
#define DOCD_KEYS_EDHOC_H

#include "daemon/keys/fields.h"

enum {
    EDHOC_DEVICE_CREDENTIAL,
    EDHOC_GATEWAY_CREDENTIAL,
    EDHOC_DEVICE_SECRET,
    EDHOC_GATEWAY_SECRET,
    EDHOC_FIELDS,
};

extern const struct key_field edhoc_fields[EDHOC_FIELDS];

/* A credential that owns its bytes, and the file that it came from. */
struct edhoc_key {
    char *path;
    struct doc_credential credential;
};

struct edhoc_keys {
    struct edhoc_key *items; /* devices, sorted by key ID; no two have the same */
    size_t count;
    struct edhoc_key gateway; /* the same in every file; zeroed if there was none */
    bool has_secret;
    uint8_t secret[DOC_CURVE_LEN]; /* the device's if for_upstream is set, or else the gateway's */
    bool for_upstream;
    bool configured; /* something was loaded, if only an empty folder */
};

/* As those in keys.h. */
bool edhoc_keys_load(struct edhoc_keys *keys, const char *path, struct error *error);
const struct edhoc_key *edhoc_keys_find(const struct edhoc_keys *keys, struct doc_span kid);
void edhoc_keys_fini(struct edhoc_keys *keys);

#endif
