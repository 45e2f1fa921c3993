/* The kinds of key that "docctl keygen" and "docctl device add" make. */
#ifndef DOCD_DOCCTL_KEYGEN_H
#define DOCD_DOCCTL_KEYGEN_H

#include "docctl/key_values.h"

enum { KEY_NAME_MAX = 64 };
enum { DEVICE, GATEWAY, GATEWAY_OWN, PAIR_FILES };

struct pair {
    const char *name;       /* without its folder */
    uint8_t id[KEY_ID_LEN]; /* by which the gateway tells the device from others */
    char folder[PATH_MAX];
    bool as_header;                    /* the device's file is C */
    const char *gateway;               /* --gateway, or NULL */
    const struct edhoc_own_key *own;   /* in place of that: a key that has a file of its own */
    char adopted[PATH_MAX];            /* the file whose gateway key is used again, or empty */
    struct key_text files[PAIR_FILES]; /* one whose text stays empty is not written */
};

struct keygen_kind {
    const char *name, *setting, *destination;
    bool (*write)(struct pair *pair, struct error *error); /* fills in the texts */
    bool has_header, joins_gateway;
};

/* NULL if there is none. */
const struct keygen_kind *keygen_find_kind(const char *name);
bool keygen_check_name(const char *name, struct error *error);
/* Sets the name and the folder from FOLDER/NAME, and the paths of both ends' files. */
bool keygen_place(struct pair *pair, const char *stem, const char *kind, struct error *error);

bool keygen_edhoc(struct pair *pair, struct error *error);
bool keygen_group(struct pair *pair, struct error *error);

/* The device's text as C: a constant of `type`, whose members are each a struct doc_bytes. */
void keygen_begin_header(struct pair *pair, const char *setting, const char *type);
void keygen_add_member(struct pair *pair, const char *member, const uint8_t *bytes, size_t len);
void keygen_end_header(struct pair *pair);

#endif
