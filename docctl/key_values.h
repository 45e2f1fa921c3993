/* The values of EDHOC and group key files. Keys are on P-256, the curve that PSA devices have. */
#ifndef DOCD_DOCCTL_KEY_VALUES_H
#define DOCD_DOCCTL_KEY_VALUES_H

#include <limits.h>

#include "daemon/keys/edhoc.h"

enum { KEY_TEXT_MAX = 4096, KEY_ID_LEN = 4, FIRST_GATEWAY_ID = 1 };

/* The kinds of EDHOC file, by the fields that they may have. */
enum edhoc_file {
    EDHOC_FILE_PUBLIC = 1 << EDHOC_GATEWAY_CREDENTIAL,
    EDHOC_FILE_OWN = EDHOC_FILE_PUBLIC | 1 << EDHOC_GATEWAY_SECRET,
    EDHOC_FILE_DEVICE_PUBLIC = EDHOC_FILE_PUBLIC | 1 << EDHOC_DEVICE_CREDENTIAL,
    EDHOC_FILE_DEVICE = EDHOC_FILE_DEVICE_PUBLIC | 1 << EDHOC_DEVICE_SECRET,
    EDHOC_FILE_SELF_CONTAINED = EDHOC_FILE_DEVICE_PUBLIC | EDHOC_FILE_OWN,
};

struct key_text {
    char path[PATH_MAX];
    char text[KEY_TEXT_MAX];
};

/* The caller wipes it. */
struct edhoc_values {
    struct key_value of[EDHOC_FIELDS];
};

void key_value_set(struct key_value *value, const uint8_t *bytes, size_t len);
void key_value_set_random(struct key_value *value, size_t len);
/* With a key ID for EDHOC, and without one for signing. */
bool key_values_make(struct key_value *credential, struct key_value *secret, struct doc_span kid,
                     struct error *error);

bool edhoc_values_make_device(struct edhoc_values *values, const uint8_t id[KEY_ID_LEN],
                              struct error *error);
bool edhoc_values_make_gateway(struct edhoc_values *values, uint8_t id, struct error *error);
void edhoc_values_set_gateway(struct edhoc_values *values, const struct edhoc_own_key *own);

/* Reads any kind of EDHOC file, and checks each credential, and each secret against it. */
bool edhoc_values_read(struct edhoc_values *values, const char *path, struct error *error);
void edhoc_values_write(const struct edhoc_values *values, enum edhoc_file file,
                        char out[KEY_TEXT_MAX]);
/* FOLDER/gateway-ID.edhoc-key, for a gateway credential that is valid. */
void edhoc_values_own_path(const struct edhoc_values *values, const char *folder,
                           char out[PATH_MAX]);

#endif
