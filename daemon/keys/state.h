/* Files that record which sequence numbers a key may have used. Calls here wait for the disk. */
#ifndef DOCD_KEYS_STATE_H
#define DOCD_KEYS_STATE_H

#include "daemon/keys/keys.h"

#define STATE_FOLDER "oscore" /* in StateDirectory= */

enum { STATE_NAME_LEN = 32 };

/* Instance i owns the numbers from (i - 1) * STATE_RANGE on, however many instances there are. */
#define STATE_RANGE (UINT64_C(1) << 34)

struct reservation {
    char name[STATE_NAME_LEN + 1];
    unsigned instance;
    bool key_is_volatile;
    uint32_t wanted;
    uint64_t known_end;     /* of our last reservation, or 0 */
    bool only_if_overtaken; /* reserve nothing unless another process has since then */
    const char *key_path;   /* NULL if no other counter is to be looked for; see rivals.h */
    bool marks_key;

    /* The result. The numbers from start up to end are ours alone. */
    bool ok, was_missing;
    uint64_t start, end;
    struct error error;
};

/* The name of a key's file, from which nothing can be learnt about the key. */
bool state_name(const struct doc_oscore_context *context, char name[STATE_NAME_LEN + 1]);

/* Reads a key's record, without the lock. Sets errno on failure: EBADMSG if it is damaged. */
bool state_peek(const char *directory, const char *name, unsigned *instance, uint64_t *next);

/* Makes reservations for different keys, durably. It may run on any thread. */
void state_reserve(const char *directory, struct reservation *reservations, size_t count);

#endif
