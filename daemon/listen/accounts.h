/*
 * What each device has used, by its name. Listeners, keys of several kinds, sessions and reloads
 * all share a device's account, and it stays valid until accounts_free.
 */
#ifndef DOCD_LISTEN_ACCOUNTS_H
#define DOCD_LISTEN_ACCOUNTS_H

#include "daemon/base/address.h"
#include "daemon/base/table.h"

/* Only the operator's keys and certificates open accounts, so this is far from any fleet. */
enum { ACCOUNTS_MAX = 1 << 20 };

struct account {
    struct table_node node;
    struct address address; /* of its last request */
    bool has_key_file;      /* or had one; a certificate's account has none */
    bool is_revoked;        /* as of the last listing */
    uint8_t gateway_key;    /* the ID of ours in its last EDHOC handshake, or 0 */
    uint64_t heard_ms;      /* 0 for never */
    uint64_t queries, refusals, bytes_received, bytes_sent;
    char name[];
};

/* These open the account if it is new. NULL past the bound, or when out of memory. */
struct account *account_of_name(const char *name);
/* The device of devices/sensor.gateway.oscore, or of sensor.psk, is "sensor". */
struct account *account_of_key(const char *path);

/* Of a (D)TLS client, by its PSK's identity or its certificate's name. NULL for "". */
static inline struct account *account_of_peer(const char *name, bool has_psk)
{
    struct account *account = name[0] ? account_of_name(name) : NULL;

    if (account)
        account->has_key_file |= has_psk;
    return account;
}

/* In the order of their opening; NULL past the last. */
struct account *account_at(size_t index);
void accounts_free(void);

/* These take NULL, for a client without a name. Count only requests that are authentic. */
void account_note_request(struct account *account, const struct address *from, size_t len);
void account_note_response(struct account *account, size_t len);
void account_note_query(struct account *account);
void account_note_refusal(struct account *account);
const char *account_name(const struct account *account);

#endif
