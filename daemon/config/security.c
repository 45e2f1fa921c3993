#include "daemon/config/security.h"

#include <string.h>

const struct key_set *security_set(const struct security *security, size_t index)
{
    const struct key_set *sets[SECURITY_SETS] = { &security->oscore.set, &security->edhoc.set,
                                                  &security->group.set, &security->psk.set };

    return sets[index];
}

bool security_has_oscore(const struct security *security)
{
    return security->oscore.configured || security->edhoc.configured || security->group.configured;
}

static bool same_bytes(struct doc_span a, struct doc_span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.bytes, b.bytes, a.len) == 0);
}

/* The key that opens answers, or nothing. */
static struct doc_span shared_secret(const struct security *security)
{
    if (security->oscore.count)
        return (struct doc_span){ security->oscore.items->context.recipient_key, DOC_AEAD_KEY_LEN };
    if (security->group.count)
        return (struct doc_span){ security->group.items->group.keys.recipient_key,
                                  DOC_AEAD_KEY_LEN };
    return (struct doc_span){ 0 };
}

static struct doc_span gateway_credential(const struct security *security)
{
    return security->group.count ? security->group.items->group.server.ccs
                                 : security->edhoc.gateway.credential.ccs;
}

static struct doc_span psk(const struct security *security)
{
    const struct psk *key = security->psk.count ? security->psk.items : NULL;

    return key ? (struct doc_span){ key->key, key->key_len } : (struct doc_span){ 0 };
}

bool security_trusts_alike(const struct security *a, const struct security *b)
{
    return same_bytes(shared_secret(a), shared_secret(b)) && same_bytes(psk(a), psk(b)) &&
           same_bytes(gateway_credential(a), gateway_credential(b)) &&
           credentials_have_same_authorities(&a->credentials, &b->credentials);
}

bool security_hash_trust(const struct security *security, EVP_MD_CTX *hash)
{
    const struct doc_span keys[] = { shared_secret(security), psk(security),
                                     gateway_credential(security) };
    const STACK_OF(X509) *authorities = security->credentials.authorities;
    uint8_t bytes[EVP_MAX_MD_SIZE];
    unsigned len;
    bool ok = true;

    for (size_t i = 0; ok && i < COUNT_OF(keys); i++) {
        doc_store_u16(bytes, (uint16_t)keys[i].len);
        ok = EVP_DigestUpdate(hash, bytes, 2) && EVP_DigestUpdate(hash, keys[i].bytes, keys[i].len);
    }
    for (int i = 0; ok && i < sk_X509_num(authorities); i++)
        ok = X509_digest(sk_X509_value(authorities, i), EVP_sha256(), bytes, &len) &&
             EVP_DigestUpdate(hash, bytes, len);
    return ok;
}

size_t security_revoke_removed(const struct security *security)
{
    struct security fresh = { 0 };
    size_t revoked = key_set_revoke_removed(&security->oscore.set, &fresh.oscore.set) +
                     key_set_revoke_removed(&security->edhoc.set, &fresh.edhoc.set) +
                     key_set_revoke_removed(&security->group.set, &fresh.group.set) +
                     key_set_revoke_removed(&security->psk.set, &fresh.psk.set);

    security_fini(&fresh);
    return revoked;
}

void security_fini(struct security *security)
{
    oscore_keys_fini(&security->oscore);
    edhoc_keys_fini(&security->edhoc);
    group_keys_fini(&security->group);
    psk_keys_fini(&security->psk);
    credentials_fini(&security->credentials);
}
