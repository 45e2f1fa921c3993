#include "daemon/gateway/devices.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"

enum { ADDRESS_PROOF_MS = 3600 * 1000 };

static struct table devices;

static bool is_same_key(const struct doc_oscore_context *a, const struct doc_oscore_context *b)
{
    return memcmp(a->sender_key, b->sender_key, sizeof a->sender_key) == 0 &&
           memcmp(a->recipient_key, b->recipient_key, sizeof a->recipient_key) == 0;
}

static void device_free(struct device *device)
{
    if (device->sequence)
        sequence_free(device->sequence);
    free(device->key.path);
    explicit_bzero(device, sizeof *device);
    free(device);
}

static struct device *device_new(const struct oscore_key *key, uint64_t hash)
{
    struct device *device = calloc(1, sizeof *device);

    if (!device)
        return NULL;
    device->references = 1;
    device->key = *key;
    device->key.path = strdup(key->path);
    TAILQ_INIT(&device->waiters);
    random_bytes(&device->id, sizeof device->id);
    random_bytes(device->guard.secret, sizeof device->guard.secret);
    if (device->key.path && table_insert(&devices, &device->node, hash))
        return device;
    device_free(device);
    return NULL;
}

static uint64_t hash_of(const struct oscore_key *key)
{
    return hash_bytes(key->context.sender_key, sizeof key->context.sender_key);
}

struct device *device_find(const struct oscore_key *key)
{
    for (struct table_node *node = table_first(&devices, hash_of(key)); node;
         node = table_next(node)) {
        struct device *device = CONTAINER_OF(node, struct device, node);

        if (is_same_key(&device->key.context, &key->context))
            return device;
    }
    return NULL;
}

struct device *device_get(const struct oscore_key *key)
{
    struct device *device = device_find(key);

    return device ? device_ref(device) : device_new(key, hash_of(key));
}

struct device *device_get_ephemeral(const struct oscore_key *key)
{
    struct device *device = device_get(key);

    if (device)
        device->is_ephemeral = device->guard.key_is_new = true;
    return device;
}

struct device *device_ref(struct device *device)
{
    if (device)
        device->references++;
    return device;
}

void device_unref(struct device *device)
{
    if (!device || --device->references > 0)
        return;
    table_remove(&devices, &device->node);
    device_free(device);
    if (devices.count == 0) {
        table_fini(&devices);
        devices = (struct table){ 0 };
    }
}

bool device_is_at(const struct device *device, const struct doc_arrival *arrival)
{
    const struct doc_arrival *proof = &device->last_echo;

    return proof->now_ms != 0 && arrival->now_ms - proof->now_ms < ADDRESS_PROOF_MS &&
           memcmp(proof->address, arrival->address, sizeof proof->address) == 0;
}

static void wake_waiters(void *user)
{
    struct device *device = device_ref(user);
    struct device_waiter *waiter;
    size_t count = 0;

    /* One that must wait again joins the end of the queue. */
    TAILQ_FOREACH(waiter, &device->waiters, link)
        count++;
    for (; count > 0 && !TAILQ_EMPTY(&device->waiters); count--) {
        waiter = TAILQ_FIRST(&device->waiters);
        device_stop_waiting(device, waiter);
        waiter->ready(waiter);
    }
    device_unref(device);
}

enum sequence_result device_next_piv(struct device *device,
                                     const struct sequence_settings *settings,
                                     struct doc_oscore_field *piv)
{
    enum sequence_result result = SEQUENCE_FAILED;
    struct error error;
    uint64_t number = 0;

    if (device->is_ephemeral)
        return doc_oscore_piv_from_sequence(piv, device->next_ephemeral++) == DOC_OK
                   ? SEQUENCE_OK
                   : SEQUENCE_FAILED;
    if (!device->sequence)
        device->sequence = sequence_new(settings, &device->key, wake_waiters, device);
    if (device->sequence)
        result = sequence_next(device->sequence, &number, &error);
    else
        fail(&error, "out of memory");
    if (result == SEQUENCE_OK && doc_oscore_piv_from_sequence(piv, number) != DOC_OK) {
        fail(&error, "it has no sequence numbers left");
        result = SEQUENCE_FAILED;
    }
    if (result == SEQUENCE_FAILED)
        log_limited(LOG_ERR, "cannot answer with the key %s: %s", device->key.path, error.text);
    return result;
}

void device_wait(struct device *device, struct device_waiter *waiter)
{
    waiter->waiting = true;
    TAILQ_INSERT_TAIL(&device->waiters, waiter, link);
}

void device_stop_waiting(struct device *device, struct device_waiter *waiter)
{
    if (waiter->waiting)
        TAILQ_REMOVE(&device->waiters, waiter, link);
    waiter->waiting = false;
}
