/* The COSE object of a group's requests and responses (draft-ietf-core-oscore-groupcomm). */
#ifndef DOC_GROUP_OBJECT_H
#define DOC_GROUP_OBJECT_H

#include "src/group/group.h"

enum {
    DOC_GROUP_OPTION_MAX = 2 + DOC_OSCORE_PIV_MAX + DOC_OSCORE_ID_CONTEXT_MAX + DOC_OSCORE_ID_MAX,
    DOC_GROUP_AAD_MAX = 80 + DOC_OSCORE_ID_MAX + DOC_OSCORE_ID_CONTEXT_MAX + DOC_GROUP_OPTION_MAX +
                        2 * DOC_CREDENTIAL_MAX,
};

/* A protected message, taken apart. */
struct doc_group_object {
    struct doc_oscore_option option;
    uint8_t *text; /* plain or encrypted; the tag follows, and then any signature */
    size_t text_len;
    uint8_t nonce[DOC_AEAD_NONCE_LEN];
    struct doc_span aad, external_aad; /* both within buf */
    uint8_t buf[DOC_GROUP_AAD_MAX];
};

/* `answered` is the request that a response belongs to, and NULL for a request. */
enum doc_status doc_group_object_read(struct doc_group_object *o, const struct doc_group *group,
                                      const struct doc_group_binding *answered,
                                      const struct doc_coap_message *m);
/* For a message whose plaintext has been written: makes room for the tag and any signature. */
enum doc_status doc_group_object_finish(struct doc_group_object *o, const struct doc_group *group,
                                        const struct doc_group_binding *answered,
                                        struct doc_coap_writer *w, struct doc_coap_message *m);

enum doc_status doc_group_object_seal(const struct doc_group_object *o, const uint8_t *key);
enum doc_status doc_group_object_open(const struct doc_group_object *o, const uint8_t *key);
/* The plaintext as a message, with the rest of outer's header. */
enum doc_status doc_group_object_inner(const struct doc_group_object *o,
                                       const struct doc_coap_message *outer,
                                       struct doc_coap_message *inner);

/* Whether an option's kid and kid context, as far as it has them, are `id` and this group's. */
bool doc_group_option_fits(const struct doc_group *group, const struct doc_oscore_option *option,
                           const struct doc_oscore_field *id);

/* HKDF for a key of type "Key" or "SEKey", or with NULL for the mask of a response's signature. */
enum doc_status doc_group_kdf(const struct doc_group *group, struct doc_span salt,
                              struct doc_span secret, const struct doc_oscore_field *id,
                              const char *type, uint8_t *out);

#endif
