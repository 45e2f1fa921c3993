#include "src/coap/padding.h"

#include <string.h>

#include "src/coap/message.h"

/* A delta or length from here on takes a further byte (RFC 7252 section 3.1). */
enum { EXTENDED = 13 };

/* Bytes of UDP payload, under the header sizes of Lenders et al. (CoNEXT 2023). */
enum { ONE_FRAME = 64, TWO_FRAMES = 157, FURTHER_FRAME = 96 };

size_t doc_padding_slack(size_t datagram_len)
{
    size_t end = datagram_len <= ONE_FRAME ? ONE_FRAME : TWO_FRAMES;

    while (end < datagram_len)
        end += FURTHER_FRAME;
    return end - datagram_len;
}

/* Writes exactly `len` bytes of options, the first of them `delta` above the one before. */
static void put_filler(uint8_t *out, size_t len, unsigned delta)
{
    memset(out, 0, len);
    if (len > EXTENDED + 1) {
        out[0] = EXTENDED;
        out[1] = (uint8_t)(len - 2 - EXTENDED);
    } else {
        /* No option is 14 bytes long: the last zero then is a second, empty one. */
        out[0] = (uint8_t)(len > EXTENDED ? EXTENDED - 1 : len - 1);
    }
    out[0] |= (uint8_t)(delta << 4);
}

void doc_coap_pad(struct doc_writer *message, size_t options_pos, const struct doc_padding *padding)
{
    if (!padding->is_on || message->failed)
        return;

    size_t slack = doc_padding_slack(message->len + padding->protection_len);
    const struct doc_coap_message options = { .options = message->buf + options_pos,
                                              .options_len = message->len - options_pos };
    struct doc_coap_option next = { 0 };
    uint8_t *head = message->buf + options_pos;
    unsigned previous = 0;

    if (slack == 0 || slack > message->cap - message->len)
        return;
    /* The option that ends this walk comes before the payload marker. */
    while (head < message->buf + message->len && *head != UINT8_MAX &&
           doc_coap_next_option(&options, &next) && next.number < DOC_COAP_PADDING) {
        head = message->buf + (next.value + next.len - message->buf);
        previous = next.number;
    }
    if (next.number <= DOC_COAP_PADDING || next.number > DOC_COAP_ACCEPT)
        return;

    /* The next option's delta shrinks, and may give up its further byte to the filler. */
    size_t head_len = next.number - previous >= EXTENDED ? 2 : 1;
    size_t filler_len = slack + head_len - 1;
    uint8_t new_head = (uint8_t)((unsigned)(next.number - DOC_COAP_PADDING) << 4 | (*head & 0xfU));

    memmove(head + head_len + slack, head + head_len,
            (size_t)(message->buf + message->len - head) - head_len);
    put_filler(head, filler_len, DOC_COAP_PADDING - previous);
    head[filler_len] = new_head;
    message->len += slack;
}
