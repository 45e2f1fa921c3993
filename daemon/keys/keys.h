/* Key files, loaded. Secrets are wiped when freed. */
#ifndef DOCD_KEYS_H
#define DOCD_KEYS_H

#include "daemon/base/base.h"
#include "src/oscore/oscore.h"

enum { PSK_IDENTITY_MAX = 128, PSK_KEY_MAX = 64 };

struct oscore_key {
    char *path;
    struct doc_oscore_context context;
    bool is_volatile; /* the file will not survive a reboot, so its state need not */
};

/* No two have the same recipient ID and ID Context. */
struct oscore_keys {
    struct oscore_key *items;
    size_t count;
    bool for_upstream;
    bool configured; /* something was loaded, if only an empty folder */
};

struct psk {
    char *path;
    char identity[PSK_IDENTITY_MAX + 1];
    uint8_t key[PSK_KEY_MAX];
    size_t key_len;
};

/* No two have the same identity, and they are sorted by it. */
struct psk_keys {
    struct psk *items;
    size_t count;
    bool for_upstream;
};

/*
 * Each adds a file, or a folder of files, to a set that starts zeroed. In a folder they pass over
 * the other end's files: NAME.device.KIND, or NAME.gateway.KIND if for_upstream is set.
 */
bool oscore_keys_load(struct oscore_keys *keys, const char *path, struct error *error);
bool psk_keys_load(struct psk_keys *keys, const char *path, struct error *error);

/* NULL if there is none. */
const struct psk *psk_keys_find(const struct psk_keys *keys, const char *identity);

void oscore_keys_fini(struct oscore_keys *keys);
void psk_keys_fini(struct psk_keys *keys);

#endif
