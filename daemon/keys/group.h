/* Key files of cacheable OSCORE. The gateway's is a member's, and the key that signs answers. */
#ifndef DOCD_KEYS_GROUP_H
#define DOCD_KEYS_GROUP_H

#include "daemon/keys/fields.h"
#include "daemon/keys/keys.h"
#include "src/group/group.h"

enum {
    GROUP_MASTER_SECRET,
    GROUP_MASTER_SALT,
    GROUP_ID,
    GROUP_CLIENT_ID,
    GROUP_GATEWAY_ID,
    GROUP_GATEWAY_CREDENTIAL,
    GROUP_MANAGER_CREDENTIAL,
    GROUP_GATEWAY_SECRET,
    GROUP_FIELDS,
};

/* A request's group is found by a linear search. More groups than this are a config error. */
enum { GROUP_KEYS_MAX = 256 };

extern const struct key_field group_fields[GROUP_FIELDS];

struct group_key {
    struct doc_group group;
    struct oscore_key sender; /* the gateway's side, by which its sequence numbers are kept */
    struct key_value *values; /* the file's, which `group` points into */
};

/* No two have the same group ID. */
struct group_keys {
    KEY_SET_OF(struct group_key *);
};

/* As those in keys.h. */
bool group_keys_load(struct group_keys *keys, const char *path, struct error *error);
const struct group_key *group_keys_find(const struct group_keys *keys,
                                        const struct doc_oscore_option *option);
void group_keys_fini(struct group_keys *keys);

#endif
