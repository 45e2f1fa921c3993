/* What a response means for an exchange. */
#include "src/exchange/exchange.h"

#include "src/exchange/blocks.h"

enum { ECHOES_MAX = 8, UNPROTECTED_ECHOES_MAX = 2, RESTARTS_MAX = 4 };

/* Responses to the requests sent so far no longer count. */
static enum doc_status next_step(struct doc_exchange *x)
{
    x->step++;
    return DOC_AGAIN;
}

/* Begins the transfer again, now with a Request-Tag. */
static enum doc_status restart(struct doc_exchange *x)
{
    if (x->restarts == RESTARTS_MAX)
        return DOC_MISMATCH;
    x->restarts++;
    x->request_pos = 0;
    x->body_len = 0;
    return next_step(x);
}

static bool take_echo(struct doc_endpoint *e, const struct doc_coap_message *m, bool is_outer)
{
    struct doc_coap_option echo;

    if (!doc_coap_find(m, DOC_COAP_ECHO, &echo) || echo.len == 0 || echo.len > sizeof e->echo)
        return false;
    doc_copy(e->echo, echo.value, echo.len);
    e->echo_len = (uint8_t)echo.len;
    e->echo_is_outer = is_outer;
    return true;
}

/* Anyone can have sent it, so all it may cause is a repeat with its Echo (RFC 9175 section 2.4). */
static enum doc_status read_unprotected(struct doc_exchange *x, const struct doc_attempt *attempt,
                                        const struct doc_coap_message *m)
{
    x->code = m->header.code;
    if (x->code != DOC_COAP_UNAUTHORIZED || attempt->step != x->step ||
        attempt->echoes != x->echoes || x->echoes >= UNPROTECTED_ECHOES_MAX ||
        !take_echo(x->endpoint, m, true))
        return DOC_UNPROTECTED;
    x->echoes++;
    return DOC_AGAIN;
}

#if DOC_WITH_OBSERVE
/* RFC 8613 section 7.4.1 orders notifications by Partial IV, RFC 7641 section 3.4 by Observe. */
static bool is_newer(struct doc_exchange *x, const struct doc_coap_message *m, uint32_t observe,
                     const struct doc_oscore_field *piv)
{
    uint16_t source = doc_load_u16(m->header.token);
    uint64_t order = UINT64_C(1) + observe;
    bool newer;

    if (x->endpoint->oscore) {
        order = piv->len > 0 ? 2 + doc_oscore_piv_to_sequence(piv) : 1;
        newer = order > x->notification;
    } else {
        newer = x->notification == 0 || source != x->notification_source ||
                ((order - x->notification - 1) & 0xffffff) < 0x7fffff;
    }
    if (newer) {
        x->notification = order;
        x->notification_source = source;
    }
    return newer;
}
#endif

/* Whether the exchange waits for this response. A new notification drops what came before. */
static bool is_awaited(struct doc_exchange *x, const struct doc_attempt *attempt,
                       const struct doc_coap_message *m, const struct doc_oscore_field *piv)
{
#if DOC_WITH_OBSERVE
    uint32_t observe;

    if (attempt->registers && doc_coap_find_uint(m, DOC_COAP_OBSERVE, &observe)) {
        if (!is_newer(x, m, observe, piv))
            return false;
        x->observing = true;
        x->body_len = 0;
        x->restarts = x->restarts > 0;
        return true;
    }
    /* One without Observe, under the token of the notifications, is the last (RFC 7641 3.2). */
    if (attempt->registers && x->observing &&
        x->notification_source == doc_load_u16(m->header.token)) {
        x->observing = false;
        x->body_len = 0;
        return true;
    }
#else
    (void)m;
    (void)piv;
#endif
    return attempt->step == x->step;
}

/* RFC 7252 section 5.4.1: odd numbers are critical. */
static bool has_unknown_critical_option(const struct doc_coap_message *m)
{
    struct doc_coap_option option = { 0 };

    while (doc_coap_next_option(m, &option))
        if (option.number % 2 == 1 && option.number != DOC_COAP_BLOCK1 &&
            option.number != DOC_COAP_BLOCK2)
            return true;
    return false;
}

static enum doc_status read_error(struct doc_exchange *x, const struct doc_coap_message *m)
{
    size_t size = doc_exchange_block1_size(x);
    struct doc_coap_block wanted;

    if (!DOC_WITH_BLOCKS)
        return DOC_REFUSED;
    /* RFC 7959 section 2.9.3: the server names a block size that it can take. */
    if (x->code == DOC_COAP_TOO_LARGE && doc_coap_find_block(m, DOC_COAP_BLOCK1, &wanted) == DOC_OK)
        x->block1_size = (uint16_t)DOC_COAP_BLOCK_SIZE(wanted.szx);
    /* In mid-transfer the server may have restarted, or have a shorter answer by now. */
    bool interrupted = x->request_pos > 0 || x->body_len > 0;

    if ((size != doc_exchange_block1_size(x) || interrupted) && restart(x) == DOC_AGAIN)
        return DOC_AGAIN;
    return DOC_REFUSED;
}

static enum doc_status read_upload_ack(struct doc_exchange *x, const struct doc_coap_message *m)
{
    size_t size = doc_exchange_block1_size(x);
    struct doc_coap_block ack;

    if (doc_coap_find_block(m, DOC_COAP_BLOCK1, &ack) != DOC_OK)
        return DOC_MALFORMED;
    x->request_pos += size;
    if (DOC_COAP_BLOCK_SIZE(ack.szx) < size)
        x->block1_size = (uint16_t)DOC_COAP_BLOCK_SIZE(ack.szx);
    return next_step(x);
}

static void read_etag(const struct doc_coap_message *m, struct doc_etag *etag)
{
    struct doc_coap_option option;

    doc_zero(etag, sizeof *etag);
    if (doc_coap_find(m, DOC_COAP_ETAG, &option) && option.len <= sizeof etag->bytes) {
        etag->len = (uint8_t)option.len;
        doc_copy(etag->bytes, option.value, option.len);
    }
}

static bool etag_equal(const struct doc_etag *a, const struct doc_etag *b)
{
    return doc_equal(a, b, 1U + a->len);
}

/* Takes the options that describe the body. False if they belong to another than its start. */
static bool read_description(struct doc_exchange *x, const struct doc_coap_message *m)
{
    uint32_t format = DOC_FORMAT_DNS;
    uint32_t max_age = DOC_COAP_DEFAULT_MAX_AGE;
    struct doc_etag etag;

    doc_coap_find_uint(m, DOC_COAP_CONTENT_FORMAT, &format);
    doc_coap_find_uint(m, DOC_COAP_MAX_AGE, &max_age);
    read_etag(m, &etag);
    if (x->body_len == 0) {
        x->body_format = format > UINT16_MAX ? UINT16_MAX : (uint16_t)format;
        x->etag = etag;
    }
    if (x->body_len == 0 || max_age < x->max_age)
        x->max_age = max_age;
    return etag_equal(&etag, &x->etag);
}

static enum doc_status read_content(struct doc_exchange *x, const struct doc_coap_message *m)
{
    struct doc_coap_block block = { 0 };
    enum doc_status blockwise = doc_coap_find_block(m, DOC_COAP_BLOCK2, &block);
    size_t size = DOC_COAP_BLOCK_SIZE(block.szx);

    if (blockwise == DOC_AGAIN)
        x->body_len = 0;
    if (blockwise == DOC_MALFORMED || block.number * size != x->body_len ||
        (block.more && m->payload_len != size))
        return DOC_MALFORMED;
    if (!DOC_WITH_BLOCKS && block.more)
        return DOC_NO_SPACE;
    bool same_body = read_description(x, m);
    /* With no ETag, only a Request-Tag keeps the server from mixing up concurrent transfers. */
    bool unsafe = block.more && x->etag.len == 0 && x->restarts == 0 &&
                  !(DOC_WITH_OBSERVE && x->observing) && doc_exchange_block1_size(x) == 0;

    if (DOC_WITH_BLOCKS && (!same_body || unsafe))
        return restart(x);
    size_t room = x->body_cap - x->body_len;
    size_t len = m->payload_len < room ? m->payload_len : room;

    doc_copy(x->body + x->body_len, m->payload, len);
    x->body_len += len;
    if (len < m->payload_len)
        return DOC_NO_SPACE; /* with as much of the body as fits */
    if (block.more)
        x->block2_size = (uint16_t)size;
    x->step++;
    return block.more ? DOC_AGAIN : DOC_OK;
}

static enum doc_status read_validation(struct doc_exchange *x, const struct doc_coap_message *m)
{
    x->body_len = 0;
    read_description(x, m);
    x->step++;
    return x->cached.len > 0 && etag_equal(&x->etag, &x->cached) ? DOC_OK : DOC_MISMATCH;
}

static enum doc_status read_trusted(struct doc_exchange *x, const struct doc_attempt *attempt,
                                    const struct doc_coap_message *m)
{
    bool has_echo = take_echo(x->endpoint, m, false);

    x->code = m->header.code;
    x->payload_len = (uint16_t)m->payload_len;
    if (has_echo && x->code == DOC_COAP_UNAUTHORIZED) {
        /* Several tries may each have been challenged; one repeat answers them all. */
        if (attempt->echoes != x->echoes)
            return DOC_REPLAYED;
        return ++x->echoes > ECHOES_MAX ? DOC_REFUSED : DOC_AGAIN;
    }
    if (attempt->echoed && !has_echo)
        x->endpoint->echo_len = 0;
#if DOC_WITH_DEFERRAL
    if (doc_exchange_is_deferred(x, attempt)) {
        uint32_t wait_s = 0;

        doc_coap_find_uint(m, DOC_COAP_MAX_AGE, &wait_s);
        x->wait_s = wait_s < UINT8_MAX ? (uint8_t)wait_s : UINT8_MAX;
        return DOC_REFUSED;
    }
#endif
    if (DOC_COAP_CLASS(x->code) != 2)
        return read_error(x, m);
    if (has_unknown_critical_option(m))
        return DOC_MALFORMED;
    if (doc_exchange_is_uploading(x))
        return read_upload_ack(x, m);
    if (x->code == DOC_COAP_VALID)
        return DOC_WITH_CACHE ? read_validation(x, m) : DOC_MISMATCH;
    if (x->code == DOC_COAP_CONTENT || x->code == DOC_COAP_CHANGED)
        return read_content(x, m);
    return DOC_REFUSED;
}

#if DOC_WITH_GROUP
static enum doc_status read_signed(struct doc_exchange *x, const struct doc_attempt *attempt,
                                   const struct doc_coap_message *response)
{
    struct doc_coap_message m;
    enum doc_status status =
        doc_group_open_response(x->endpoint->group, &attempt->group_binding, response, &m);

    if (status == DOC_UNPROTECTED)
        return read_unprotected(x, attempt, response);
    if (status != DOC_OK)
        return DOC_FORGED;
    if (attempt->step != x->step)
        return DOC_REPLAYED;
    uint32_t fresh_s = doc_group_max_age(response, &m);

    status = read_trusted(x, attempt, &m);
    if (fresh_s < x->max_age)
        x->max_age = fresh_s;
    return status;
}
#endif

DOC_NOINLINE enum doc_status doc_exchange_read(struct doc_exchange *x,
                                               const struct doc_attempt *attempt,
                                               const struct doc_coap_message *response)
{
    struct doc_coap_message m = *response;
    struct doc_oscore_option option;

    option.piv.len = 0;
    x->payload_len = 0;
#if DOC_WITH_GROUP
    if (x->endpoint->group)
        return read_signed(x, attempt, response);
#endif
    if (DOC_WITH_OSCORE && x->endpoint->oscore) {
        enum doc_status status = doc_oscore_read_option(response, &option);

        if (status == DOC_UNPROTECTED)
            return read_unprotected(x, attempt, response);
        if (status != DOC_OK)
            return DOC_FORGED;
        status = doc_oscore_open(x->endpoint->oscore, &attempt->binding, &option.piv, response, &m);
        if (status != DOC_OK)
            return status;
    }
    return is_awaited(x, attempt, &m, &option.piv) ? read_trusted(x, attempt, &m) : DOC_REPLAYED;
}
