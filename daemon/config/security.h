/* The keys and certificates of one section. */
#ifndef DOCD_CONFIG_SECURITY_H
#define DOCD_CONFIG_SECURITY_H

#include "daemon/keys/credentials.h"
#include "daemon/keys/edhoc.h"
#include "daemon/keys/group.h"

/* An upstream has at most one key of each kind. */
struct security {
    struct oscore_keys oscore;
    struct edhoc_keys edhoc;
    struct group_keys group;
    struct psk_keys psk;
    struct credentials credentials;
    bool unprotected;
};

enum { SECURITY_SETS = 4 };

/* Each kind of key in turn. */
const struct key_set *security_set(const struct security *security, size_t index);

/* Whether OSCORE=, EDHOC= or Group= is given, if only as an empty folder. */
bool security_has_oscore(const struct security *security);

/* For two upstreams: whether the same keys and authorities vouch for the server. */
bool security_trusts_alike(const struct security *a, const struct security *b);

/* For a listener's, as key_set_revoke_removed. */
size_t security_revoke_removed(const struct security *security);

/* Adds to a hash all that security_trusts_alike compares. */
bool security_hash_trust(const struct security *security, EVP_MD_CTX *hash);
void security_fini(struct security *security);

#endif
