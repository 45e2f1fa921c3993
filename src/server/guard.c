#include "src/server/guard.h"

#include <string.h>

static void make_echo(const struct doc_guard *guard, const struct doc_arrival *arrival,
                      uint32_t periods_ago, uint8_t echo[DOC_ECHO_LEN])
{
    uint8_t input[DOC_GUARD_ADDRESS_LEN + 4];
    uint32_t period = (uint32_t)(arrival->now_ms / DOC_GUARD_ECHO_PERIOD_MS) - periods_ago;

    memcpy(input, arrival->address, DOC_GUARD_ADDRESS_LEN);
    doc_store_u32(input + DOC_GUARD_ADDRESS_LEN, period);

    uint64_t mac = doc_siphash(guard->secret, input, sizeof input);

    doc_store_u32(echo, (uint32_t)(mac >> 32));
    doc_store_u32(echo + 4, (uint32_t)mac);
}

static bool equal_in_constant_time(const uint8_t *a, const uint8_t *b, size_t len)
{
    unsigned difference = 0;

    for (size_t i = 0; i < len; i++)
        difference |= (unsigned)(a[i] ^ b[i]);
    return difference == 0;
}

bool doc_guard_has_echo(const struct doc_guard *guard, const struct doc_arrival *arrival,
                        const struct doc_coap_message *m)
{
    struct doc_coap_option option;
    uint8_t echo[DOC_ECHO_LEN];

    if (!doc_coap_find(m, DOC_COAP_ECHO, &option) || option.len != DOC_ECHO_LEN)
        return false;
    for (uint32_t periods_ago = 0; periods_ago < 2; periods_ago++) {
        make_echo(guard, arrival, periods_ago, echo);
        if (equal_in_constant_time(echo, option.value, DOC_ECHO_LEN))
            return true;
    }
    return false;
}

static enum doc_verdict doubt(struct doc_guard *guard, uint64_t sequence)
{
    if (!guard->has_challenged)
        guard->first_challenged = sequence;
    guard->has_challenged = true;
    return DOC_VERDICT_DOUBTFUL;
}

/*
 * Requests overtake each other, so the numbers below the one that recovered the window stay open.
 * Such a request is served only if its own Echo shows that it was made after this guard was.
 */
static enum doc_verdict judge(struct doc_guard *guard, uint64_t sequence, bool echoed)
{
    if (!guard->window.known) {
        if (!echoed && !guard->key_is_new)
            return doubt(guard, sequence);
        guard->window.known = true;
        guard->recovered_at = sequence;
    }
    if (!doc_replay_accept(&guard->window, sequence))
        return DOC_VERDICT_REPLAYED;
    if (echoed)
        return DOC_VERDICT_ECHOED;
    if (guard->key_is_new || sequence > guard->recovered_at)
        return DOC_VERDICT_NEW;
    return sequence > guard->first_challenged ? DOC_VERDICT_DOUBTFUL : DOC_VERDICT_REPLAYED;
}

bool doc_guard_read_option(const struct doc_coap_message *outer, struct doc_oscore_option *option)
{
    return doc_oscore_read_option(outer, option) == DOC_OK && option->has_kid &&
           option->piv.len > 0;
}

enum doc_verdict doc_guard_admit(struct doc_guard *guard, const struct doc_oscore_context *context,
                                 const struct doc_oscore_binding *binding,
                                 const struct doc_arrival *arrival,
                                 const struct doc_coap_message *outer,
                                 struct doc_coap_message *inner)
{
    if (doc_oscore_open(context, binding, NULL, outer, inner) != DOC_OK)
        return DOC_VERDICT_FORGED;
    return judge(guard, doc_oscore_piv_to_sequence(&binding->piv),
                 doc_guard_has_echo(guard, arrival, inner));
}

struct doc_response doc_guard_challenge(const struct doc_guard *guard,
                                        const struct doc_arrival *arrival)
{
    uint8_t echo[DOC_ECHO_LEN];

    make_echo(guard, arrival, 0, echo);
    return doc_response_challenge(echo);
}
