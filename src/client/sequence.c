/*
 * A slot holds a 32-bit version and limit, and the complement of those eight bytes, which a
 * half-finished write or erase cannot preserve. A limit goes into both slots, one after the other,
 * before any number below it is used. So either slot alone is enough to start from.
 */
#include "src/client/sequence.h"

#include <string.h>

#include "src/wire/wire.h"

enum { VERSION = 1, HALF = DOC_SLOT_LEN / 2 };

/* Returns 0, which is never saved, for a slot that holds no limit. */
static uint32_t decode(const uint8_t *bytes)
{
    struct doc_reader r = { bytes, HALF, 0, false };

    for (unsigned i = 0; i < HALF; i++)
        if ((bytes[i] ^ bytes[HALF + i]) != 0xff)
            return 0;
    return doc_reader_u32(&r) == VERSION ? doc_reader_u32(&r) : 0;
}

static bool is_blank(const uint8_t *bytes)
{
    return (bytes[0] == 0 || bytes[0] == 0xff) && memcmp(bytes, bytes + 1, DOC_SLOT_LEN - 1) == 0;
}

enum doc_status doc_slots_load(struct doc_slots *s, const struct doc_port *port)
{
    uint8_t bytes[DOC_SLOT_LEN];

    *s = (struct doc_slots){ .step = DOC_SEQUENCE_FIRST_STEP };
    for (unsigned slot = 0; slot < 2; slot++) {
        if (!port->load(port->user, slot, bytes))
            return DOC_STORAGE_FAILED;
        uint32_t limit = decode(bytes);
        if (limit > s->limit) {
            s->next = s->limit = limit;
            s->slot = slot == 0;
        }
    }
    /* The very first write goes to slot 0, so no number was used while slot 1 is still blank. */
    return s->limit > 0 || is_blank(bytes) ? DOC_OK : DOC_STORAGE_FAILED;
}

/* Reads the slot back, since worn flash can fail without saying so. */
static bool save(const struct doc_port *port, unsigned slot, uint32_t limit)
{
    uint8_t bytes[DOC_SLOT_LEN];

    doc_store_u32(bytes, VERSION);
    doc_store_u32(bytes + 4, limit);
    for (unsigned i = 0; i < HALF; i++)
        bytes[HALF + i] = (uint8_t)~bytes[i];
    if (!port->save(port->user, slot, bytes))
        return false;
    return port->load(port->user, slot, bytes) && decode(bytes) == limit;
}

enum doc_status doc_slots_take(struct doc_slots *s, const struct doc_port *port, uint32_t *number)
{
    if (s->next == s->limit) {
        uint32_t limit = s->limit + s->step;

        if (limit < s->limit)
            return DOC_KEY_EXHAUSTED;
        for (unsigned i = 0; i < 2; i++, s->slot ^= 1)
            if (!save(port, s->slot, limit))
                return DOC_STORAGE_FAILED;
        s->limit = limit;
        if (s->step < DOC_SEQUENCE_LAST_STEP)
            s->step = (uint16_t)(2 * s->step);
    }
    *number = s->next++;
    return DOC_OK;
}
