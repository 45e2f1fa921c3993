/* OSCORE: the option, a plaintext of any shape, a changed message, and the replay window. */
#include "src/oscore/replay.h"
#include "src/server/guard.h"
#include "tests/fuzz/requests.h"

static enum doc_status open_request(struct piece datagram, struct doc_oscore_option *option,
                                    struct doc_coap_message *inner)
{
    struct doc_coap_message outer;

    if (doc_coap_parse(&outer, datagram.bytes, datagram.len) != DOC_OK ||
        !doc_guard_read_option(&outer, option))
        return DOC_UNPROTECTED;
    return doc_oscore_open(gateway_context(),
                           &(struct doc_oscore_binding){ option->kid, option->piv }, NULL, &outer,
                           inner);
}

/* However it is changed on the way, a request opens as what was sent, or not at all. */
static void check_protection(struct doc_reader *input)
{
    uint64_t sequence = (uint64_t)doc_reader_u32(input) << 8 | doc_reader_u8(input);
    struct piece plain = take_piece(input);
    struct piece changes = take_piece(input);
    struct doc_oscore_binding binding;
    struct piece sealed = protect_request(plain, sequence, &binding);
    struct doc_oscore_option option;
    struct doc_coap_message sent, inner;
    bool is_well_formed = doc_coap_parse(&sent, plain.bytes, plain.len) == DOC_OK;

    if (open_request(changed(sealed, changes), &option, &inner) != DOC_OK) {
        CHECK(!is_well_formed || changes.len > 1);
        return;
    }
    CHECK(doc_oscore_piv_to_sequence(&option.piv) == sequence);
    CHECK(doc_oscore_field_equal(&option.kid, &binding.kid));
    if (is_well_formed)
        check_same_body(&sent, &inner);
}

/* The window against a plain list: never twice, and always if new and not too old. */
static void check_window(struct doc_reader *input)
{
    uint64_t seen[256] = { 0 };
    uint64_t highest = 0;
    size_t count = 0;
    struct doc_replay window = { .known = true };

    while (has_input(input) && count < COUNT_OF(seen)) {
        uint64_t number = highest + doc_reader_u16(input) % (4 * DOC_REPLAY_WINDOW);

        number -= number < 2 * DOC_REPLAY_WINDOW ? 0 : 2 * DOC_REPLAY_WINDOW;
        bool is_new = number + DOC_REPLAY_WINDOW > highest;

        for (size_t i = 0; i < count; i++)
            is_new = is_new && seen[i] != number;
        CHECK(doc_replay_accept(&window, number) == is_new);
        seen[count++] = number;
        highest = number > highest ? number : highest;
    }
}

static void run(struct doc_reader *input)
{
    check_protection(input);
    check_window(input);
}

static void make_seeds(void)
{
    for (size_t i = 0; i < REQUEST_COUNT; i += 5) {
        struct piece request = sample_request(i);

        doc_writer_u32(&seed, (uint32_t)(i * i * i));
        doc_writer_u8(&seed, 1);
        seed_piece(request.bytes, request.len);
        seed_piece("\7\x10", i % 3);
        seed_text("\x10\1\x08\1\x07\xff\x04\1\x0c\1");
        seed_save();
    }
}

FUZZ_TARGET(oscore, run, make_seeds)
