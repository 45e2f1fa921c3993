#include "tests/unit/support/support.h"

#include <string.h>

#include "src/client/sequence.h"

struct flash {
    uint8_t slots[2][DOC_SLOT_LEN];
    unsigned saves;
    unsigned steps_left; /* each byte erased or programmed is one; at 0 the power is gone */
    bool worn, unreadable;
};

static bool load(void *user, unsigned slot, uint8_t *out)
{
    struct flash *f = user;

    memcpy(out, f->slots[slot], DOC_SLOT_LEN);
    return !f->unreadable;
}

static bool save(void *user, unsigned slot, const uint8_t *bytes)
{
    struct flash *f = user;

    f->saves++;
    for (unsigned step = 0; step < 2 * DOC_SLOT_LEN && !f->worn; step++, f->steps_left--) {
        if (f->steps_left == 0)
            return false;
        f->slots[slot][step % DOC_SLOT_LEN] =
            step < DOC_SLOT_LEN ? 0xff : bytes[step % DOC_SLOT_LEN];
    }
    return true;
}

static struct doc_port erase(struct flash *f, uint8_t blank)
{
    *f = (struct flash){ .steps_left = UINT32_MAX };
    memset(f->slots, blank, sizeof f->slots);
    return (struct doc_port){ .load = load, .save = save, .user = f };
}

static uint32_t first_after_boot(const struct doc_port *port)
{
    struct doc_slots s;
    uint32_t number;

    assert_int_equal(doc_slots_load(&s, port, NULL), DOC_OK);
    assert_int_equal(doc_slots_take(&s, port, &number), DOC_OK);
    return number;
}

static void many_numbers_take_few_writes(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0);
    struct doc_slots s;
    uint32_t number;

    (void)state;
    assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_OK);
    assert_int_equal(f.saves, 0);
    for (uint64_t i = 0; i < 10000; i++) {
        assert_int_equal(doc_slots_take(&s, &port, &number), DOC_OK);
        assert_int_equal(number, i);
    }
    assert_int_equal(f.saves, 12);
}

/* Devices in the field hold this. */
static void the_stored_form_stays(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0xff);

    (void)state;
    first_after_boot(&port);
    for (unsigned slot = 0; slot < 2; slot++)
        assert_bytes(f.slots[slot], DOC_SLOT_LEN, from_hex("00000001 00000100 fffffffe fffffeff"));
}

static void no_number_repeats_wherever_power_fails(void **state)
{
    (void)state;
    for (uint64_t run = 1; run <= 300; run++) {
        struct flash f;
        struct doc_port port = erase(&f, 0xff);
        uint64_t seed = run;
        uint64_t lowest_unused = 0;
        uint32_t number;

        for (unsigned boot = 0; boot < 12; boot++) {
            struct doc_slots s;

            assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_OK);
            /* A write that fails with the power still on is tried again. */
            for (unsigned tries = 1 + next_random(&seed) % 2; tries > 0; tries--) {
                f.steps_left = next_random(&seed) % (6 * DOC_SLOT_LEN);
                while (doc_slots_take(&s, &port, &number) == DOC_OK) {
                    assert_true(number >= lowest_unused);
                    lowest_unused = number + 1;
                }
            }
        }
        assert_true(lowest_unused > 0);
    }
}

static void one_damaged_slot_does_no_harm(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0xff);
    uint32_t last = first_after_boot(&port);

    (void)state;
    for (unsigned bit = 0; bit < 8 * sizeof f.slots; bit++) {
        f.slots[bit % 2][bit / 16] ^= (uint8_t)(1U << bit / 2 % 8);
        uint32_t number = first_after_boot(&port);
        assert_int_equal(number, last + DOC_SEQUENCE_FIRST_STEP);
        last = number;
    }
}

static void storage_that_cannot_be_trusted_gives_no_number(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0xff);
    struct doc_slots s;
    uint32_t number;

    (void)state;
    f.worn = true;
    assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_OK);
    assert_int_equal(doc_slots_take(&s, &port, &number), DOC_STORAGE_FAILED);
    f.worn = false;
    assert_int_equal(doc_slots_take(&s, &port, &number), DOC_OK);

    f.unreadable = true;
    assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_STORAGE_FAILED);
    f.unreadable = false;
    f.slots[0][6] ^= 3;
    f.slots[1][6] ^= 3;
    assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_STORAGE_FAILED);
}

static void flip(uint8_t *bytes, unsigned bit)
{
    bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
}

static void a_bit_flips_while_the_other_slot_is_erased(void **state)
{
    (void)state;
    for (unsigned run = 0; run < 4; run++) {
        uint8_t blank = run / 2 ? 0xff : 0;
        struct flash f;
        struct doc_port port = erase(&f, blank);

        for (unsigned boot = 0; boot < 20; boot++) {
            uint32_t limit = first_after_boot(&port) + DOC_SEQUENCE_FIRST_STEP;
            struct flash whole = f;

            for (unsigned bit = 0; bit < 8 * DOC_SLOT_LEN; bit++, f = whole) {
                memset(f.slots[run % 2], blank, DOC_SLOT_LEN);
                flip(f.slots[1 - run % 2], bit);
                f.steps_left = DOC_SLOT_LEN; /* and the repair gets no further than an erase */
                struct doc_slots s;
                uint32_t number;

                assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_OK);
                assert_int_equal(doc_slots_take(&s, &port, &number), DOC_STORAGE_FAILED);
                f.steps_left = UINT32_MAX;
                assert_true(first_after_boot(&port) >= limit);
            }
        }
    }
}

static void worse_damage_beside_an_erased_slot_gives_no_number(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0xff);
    struct doc_slots s;

    (void)state;
    for (unsigned boot = 0; boot < 14; boot++) /* to a limit that is four bits from the first */
        first_after_boot(&port);
    memset(f.slots[1], 0xff, DOC_SLOT_LEN);
    struct flash whole = f;
    for (unsigned bit = 0; bit < 8 * DOC_SLOT_LEN; bit++) {
        for (unsigned other = 0; other < bit; other++, f = whole) {
            flip(f.slots[0], bit);
            flip(f.slots[0], other);
            if (other + 64 != bit) /* a bit and its complement make another whole limit */
                assert_int_equal(doc_slots_load(&s, &port, NULL), DOC_STORAGE_FAILED);
        }
    }
}

static uint32_t first_after_sleep(const struct doc_port *port, struct doc_retained *retained)
{
    struct doc_slots s;
    uint32_t number;

    assert_int_equal(doc_slots_load(&s, port, retained), DOC_OK);
    assert_int_equal(doc_slots_take(&s, port, &number), DOC_OK);
    return number;
}

static void waking_with_retained_memory_writes_nothing(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0xff);
    struct doc_retained retained = { { 0 } };

    (void)state;
    for (unsigned i = 0; i < 4 * DOC_SEQUENCE_FIRST_STEP; i++)
        assert_int_equal(first_after_sleep(&port, &retained), i);
    assert_int_equal(f.saves, 8);
}

static void retained_memory_that_is_damaged_or_outdated_does_not_count(void **state)
{
    struct flash f;
    struct doc_port port = erase(&f, 0xff);
    struct doc_retained retained = { { 0 } };
    uint32_t last = first_after_sleep(&port, &retained);

    (void)state;
    for (unsigned bit = 0; bit < 8 * sizeof retained; bit++) {
        flip(retained.bytes, bit);
        last += DOC_SEQUENCE_FIRST_STEP;
        assert_int_equal(first_after_sleep(&port, &retained), last);
    }
    last = first_after_boot(&port); /* as a boot loader that knows nothing of that memory */
    assert_int_equal(first_after_sleep(&port, &retained), last + DOC_SEQUENCE_FIRST_STEP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_numbers_take_few_writes),
        cmocka_unit_test(the_stored_form_stays),
        cmocka_unit_test(no_number_repeats_wherever_power_fails),
        cmocka_unit_test(one_damaged_slot_does_no_harm),
        cmocka_unit_test(storage_that_cannot_be_trusted_gives_no_number),
        cmocka_unit_test(a_bit_flips_while_the_other_slot_is_erased),
        cmocka_unit_test(worse_damage_beside_an_erased_slot_gives_no_number),
        cmocka_unit_test(waking_with_retained_memory_writes_nothing),
        cmocka_unit_test(retained_memory_that_is_damaged_or_outdated_does_not_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
