/* Key files, loaded. Secrets are wiped when freed. */
#ifndef DOCD_KEYS_H
#define DOCD_KEYS_H

#include "daemon/keys/key_set.h"
#include "src/oscore/oscore.h"

enum { PSK_IDENTITY_MAX = 128, PSK_KEY_MAX = 64 };

struct oscore_key {
    char *path;
    struct doc_oscore_context context;
    bool is_volatile; /* the file will not survive a reboot, so its state need not */
    bool for_upstream;
    struct key_flags flags;
};

/* No two have the same recipient ID and ID Context. */
struct oscore_keys {
    KEY_SET_OF(struct oscore_key *);
};

struct psk {
    char *path;
    char identity[PSK_IDENTITY_MAX + 1];
    uint8_t key[PSK_KEY_MAX];
    size_t key_len;
    struct key_flags flags;
};

/* No two have the same identity, and they are sorted by it. */
struct psk_keys {
    KEY_SET_OF(struct psk *);
};

/* As key_set_load. */
bool oscore_keys_load(struct oscore_keys *keys, const char *path, struct error *error);
bool psk_keys_load(struct psk_keys *keys, const char *path, struct error *error);

/* NULL if there is none. */
const struct psk *psk_keys_find(const struct psk_keys *keys, const char *identity);
/* From a line of a PSK file, which it changes. False if the line has none. */
bool psk_read_identity(char *line, char identity[PSK_IDENTITY_MAX + 1]);

void oscore_keys_fini(struct oscore_keys *keys);
void psk_keys_fini(struct psk_keys *keys);

#endif
