/*
 * A slot holds a 32-bit version and limit, and the complement of those eight bytes, which a
 * half-finished write or erase cannot preserve. A limit goes into both slots, one after the other,
 * before any number below it is used. So either slot alone is enough to start from, and if
 * neither is whole, so is one with a single wrong bit.
 *
 * Retained memory holds the limit and the next number in the same way.
 */
#include "src/client/sequence.h"

#include "src/wire/wire.h"

enum { SLOT_VERSION = 1, HALF = DOC_SLOT_LEN / 2 };

static void encode(uint8_t *bytes, uint32_t first, uint32_t second)
{
    doc_store_u32(bytes, first);
    doc_store_u32(bytes + 4, second);
    for (unsigned i = 0; i < HALF; i++)
        bytes[HALF + i] = (uint8_t)~bytes[i];
}

/*
 * The second number, or 0, which is never saved, unless the first is as given and at most `flips`
 * bits are wrong. A bit in doubt counts as set, which can only raise a limit.
 */
static uint32_t decode(const uint8_t *bytes, uint32_t first, unsigned flips)
{
    uint32_t second = 0;
    unsigned wrong = 0;

    for (unsigned i = 0; i < HALF; i++, first <<= 8) {
        unsigned doubt = (bytes[i] ^ bytes[HALF + i]) ^ 0xffU;

        if (i < 4 && ((bytes[i] ^ first >> 24) & ~doubt) != 0)
            return 0;
        second = second << 8 | bytes[i] | doubt;
        for (; doubt != 0; doubt &= doubt - 1)
            wrong++;
    }
    return wrong <= flips ? second : 0;
}

/*
 * The very first write goes to slot 0, and may have been cut short: then each byte is on its way
 * from blank to what was meant. Anything else there is a later limit that has been damaged.
 */
static bool are_unused(const uint8_t *slot_0, const uint8_t *slot_1)
{
    uint8_t meant[DOC_SLOT_LEN];
    unsigned blank = slot_1[0] ? 0xff : 0;

    encode(meant, SLOT_VERSION, DOC_SEQUENCE_FIRST_STEP);
    for (unsigned i = 0; i < DOC_SLOT_LEN; i++)
        if (slot_1[i] != blank || ((slot_0[i] ^ meant[i]) & (slot_0[i] ^ blank)) != 0)
            return false;
    return true;
}

enum doc_status doc_slots_load(struct doc_slots *s, const struct doc_port *port,
                               struct doc_retained *retained)
{
    uint8_t bytes[2][DOC_SLOT_LEN];

    *s = (struct doc_slots){ 0, 0, retained, DOC_SEQUENCE_FIRST_STEP, 0 };
    if (!port->load(port->user, 0, bytes[0]) || !port->load(port->user, 1, bytes[1]))
        return DOC_STORAGE_FAILED;
    for (unsigned flips = 0; flips < 2 && s->limit == 0; flips++) {
        uint32_t first = decode(bytes[0], SLOT_VERSION, flips);
        uint32_t second = decode(bytes[1], SLOT_VERSION, flips);

        s->slot = first > second;
        s->next = s->limit = s->slot ? first : second;
    }
    /* It counts only under the saved limit: whoever used numbers without it has raised that. */
    uint32_t next = retained ? decode(retained->bytes, s->limit, 0) : 0;
    if (next > 0 && next < s->limit)
        s->next = next;
    return s->limit > 0 || are_unused(bytes[0], bytes[1]) ? DOC_OK : DOC_STORAGE_FAILED;
}

/* Reads the slot back, since worn flash can fail without saying so. */
static bool save(const struct doc_port *port, unsigned slot, uint32_t limit)
{
    uint8_t bytes[DOC_SLOT_LEN];

    encode(bytes, SLOT_VERSION, limit);
    if (!port->save(port->user, slot, bytes))
        return false;
    return port->load(port->user, slot, bytes) && decode(bytes, SLOT_VERSION, 0) == limit;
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
    if (s->retained)
        encode(s->retained->bytes, s->limit, s->next);
    return DOC_OK;
}
