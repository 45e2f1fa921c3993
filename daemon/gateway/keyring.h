/* One listener's devices, found by what a request's OSCORE option says. */
#ifndef DOCD_GATEWAY_KEYRING_H
#define DOCD_GATEWAY_KEYRING_H

#include "daemon/gateway/devices.h"
#include "daemon/keys/group.h"

struct keyring;

/* Borrows the keys, until it is freed. NULL when out of memory. */
struct keyring *keyring_new(const struct oscore_keys *keys, const struct group_keys *groups);
void keyring_free(struct keyring *keyring);

/*
 * Without a kid context: the key with that ID and no ID Context, or else the only key with that ID.
 * NULL if there is none, or no memory for its first use.
 */
struct device *keyring_find(struct keyring *keyring, const struct doc_oscore_option *option);
/* The device that stands for the group that a deterministic request names, or NULL. */
struct device *keyring_find_group(const struct keyring *keyring,
                                  const struct doc_oscore_option *option,
                                  const struct doc_group **group);
/* Whether a device may still be served. */
bool keyring_has(const struct keyring *keyring, const struct device *device);

#endif
