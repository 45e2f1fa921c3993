/* What the kinds of key that "docctl keygen" makes have in common. */
#ifndef DOCD_DOCCTL_KEYGEN_H
#define DOCD_DOCCTL_KEYGEN_H

#include "docctl/new_files.h"

enum { KEY_NAME_MAX = 64 };
enum { DEVICE, GATEWAY };

struct pair {
    const char *name; /* without its folder */
    char folder[PATH_MAX];
    bool as_header;           /* the device's file is C */
    const char *gateway;      /* --gateway, or NULL */
    char adopted[PATH_MAX];   /* the file whose gateway key is used again, or empty */
    struct new_file files[2]; /* a gateway's text that stays empty is not written */
};

/* Each fills in the texts. */
bool keygen_edhoc(struct pair *pair, struct error *error);
bool keygen_group(struct pair *pair, struct error *error);

/* The device's text as C: a constant of `type`, whose members are each a struct doc_bytes. */
void keygen_begin_header(struct pair *pair, const char *setting, const char *type);
void keygen_add_member(struct pair *pair, const char *member, const uint8_t *bytes, size_t len);
void keygen_end_header(struct pair *pair);

#endif
