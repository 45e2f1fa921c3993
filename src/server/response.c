#include "src/server/response.h"

#include <string.h>

enum { OBSERVE_MASK = 0xffffff };

struct doc_selection doc_selection_of(const struct doc_request *request)
{
    struct doc_coap_option option = { 0 };
    struct doc_selection s = {
        .has_block1 = request->has_block1,
        .has_block2 = request->has_block2,
        .wants_size = request->wants_size,
        .block1 = request->block1,
        .block2 = request->block2,
    };

    while (doc_coap_next_option(&request->message, &option))
        if (option.number == DOC_COAP_ETAG && option.len == DOC_ETAG_LEN &&
            s.etag_count < sizeof s.etags / sizeof s.etags[0])
            memcpy(s.etags[s.etag_count++], option.value, DOC_ETAG_LEN);
    return s;
}

void doc_selection_limit_blocks(struct doc_selection *selection, size_t size)
{
    while (size > 0 && !selection->has_block2 && DOC_COAP_BLOCK_SIZE(selection->block2.szx) > size)
        selection->block2.szx--;
}

bool doc_selection_holds(const struct doc_selection *s,
                         const struct doc_representation *representation)
{
    for (size_t i = 0; i < s->etag_count; i++)
        if (memcmp(s->etags[i], representation->etag, DOC_ETAG_LEN) == 0)
            return true;
    return false;
}

static void add_block(struct doc_response *r, const struct doc_selection *s,
                      const struct doc_representation *representation)
{
    size_t offset = doc_block_offset(&s->block2);
    size_t size = DOC_COAP_BLOCK_SIZE(s->block2.szx);
    size_t left = representation->len - offset;

    r->code = DOC_COAP_CONTENT;
    r->has_format = true;
    r->format = representation->format;
    r->block2 = s->block2;
    r->block2.more = left > size;
    r->has_block2 = offset > 0 || r->block2.more;
    r->size2 = s->wants_size ? (uint32_t)representation->len : 0;
    r->payload = representation->body + offset;
    r->payload_len = r->block2.more ? size : left;
}

struct doc_response doc_response_select(const struct doc_selection *selection,
                                        const struct doc_representation *representation)
{
    bool is_first = selection->block2.number == 0;
    struct doc_response r = {
        .code = DOC_COAP_VALID,
        .has_etag = true,
        .has_max_age = true,
        .max_age = representation->max_age,
        .has_block1 = selection->has_block1,
        .block1 = selection->block1,
    };

    if (!is_first && doc_block_offset(&selection->block2) >= representation->len)
        return doc_response_error(DOC_COAP_BAD_REQUEST, "No such block");
    memcpy(r.etag, representation->etag, DOC_ETAG_LEN);
    if (!is_first || !doc_selection_holds(selection, representation))
        add_block(&r, selection, representation);
    return r;
}

struct doc_response doc_response_error(uint8_t code, const char *diagnostic)
{
    /* Without Max-Age a proxy may repeat the error for a minute. */
    return (struct doc_response){
        .code = code,
        .has_max_age = true,
        .payload = (const uint8_t *)diagnostic,
        .payload_len = diagnostic ? strlen(diagnostic) : 0,
    };
}

struct doc_response doc_response_challenge(const uint8_t echo[DOC_ECHO_LEN])
{
    struct doc_response r = { .code = DOC_COAP_UNAUTHORIZED, .has_echo = true };

    memcpy(r.echo, echo, DOC_ECHO_LEN);
    return r;
}

static void put_body(struct doc_coap_writer *w, const struct doc_response *r, uint32_t observe)
{
    size_t options_pos = w->out.len;

    if (r->has_etag)
        doc_coap_put_option(w, DOC_COAP_ETAG, r->etag, DOC_ETAG_LEN);
    if (r->has_observe)
        doc_coap_put_uint(w, DOC_COAP_OBSERVE, observe);
    if (r->has_format)
        doc_coap_put_uint(w, DOC_COAP_CONTENT_FORMAT, r->format);
    if (r->has_max_age)
        doc_coap_put_uint(w, DOC_COAP_MAX_AGE, r->max_age);
    if (r->has_block2)
        doc_coap_put_block(w, DOC_COAP_BLOCK2, &r->block2);
    if (r->has_block1)
        doc_coap_put_block(w, DOC_COAP_BLOCK1, &r->block1);
    if (r->size2 > 0)
        doc_coap_put_uint(w, DOC_COAP_SIZE2, r->size2);
    if (r->size1 > 0)
        doc_coap_put_uint(w, DOC_COAP_SIZE1, r->size1);
    if (r->has_echo)
        doc_coap_put_option(w, DOC_COAP_ECHO, r->echo, DOC_ECHO_LEN);
    doc_coap_put_payload(w, r->payload, r->payload_len);
    doc_coap_pad(&w->out, options_pos, &r->padding);
}

/* RFC 8613 section 4.1.3.5.2: the outer Observe is for proxies, and the inner one is empty. */
static bool put_protected(struct doc_coap_writer *w, const struct doc_response *r,
                          const struct doc_protection *p)
{
    const struct doc_oscore_field *own_piv = p->own_piv.len > 0 ? &p->own_piv : NULL;

    if (r->has_observe)
        doc_coap_put_uint(w, DOC_COAP_OBSERVE, r->observe & OBSERVE_MASK);
    doc_oscore_put_response_option(w, own_piv);

    size_t inner_pos = doc_oscore_begin_inner(w, r->code);

    put_body(w, r, 0);
    return doc_oscore_seal(p->context, &p->request, own_piv, w, inner_pos) == DOC_OK;
}

size_t doc_response_write(const struct doc_response *response, const struct doc_coap_header *header,
                          const struct doc_protection *protection, uint8_t *out, size_t cap)
{
    struct doc_coap_header outer = *header;
    struct doc_coap_writer w;

    outer.code = response->code;
    if (protection)
        outer.code = response->has_observe ? DOC_COAP_CONTENT : DOC_COAP_CHANGED;
    doc_coap_begin(&w, out, cap, &outer);
    if (!protection)
        put_body(&w, response, response->observe & OBSERVE_MASK);
    else if (!put_protected(&w, response, protection))
        return 0;
    return w.out.failed ? 0 : w.out.len;
}

size_t doc_response_write_signed(const struct doc_response *response,
                                 const struct doc_coap_header *header,
                                 const struct doc_group *group,
                                 const struct doc_group_binding *binding,
                                 const struct doc_oscore_field *own_piv, uint8_t *out, size_t cap)
{
    struct doc_response inner = *response;
    struct doc_coap_writer w;

    inner.has_max_age = true;
    inner.max_age = doc_group_inner_max_age(response->max_age);
    doc_coap_begin(&w, out, cap, header);
    doc_group_begin_response(&w, group, own_piv, response->max_age, response->code);
    put_body(&w, &inner, 0);
    return doc_group_seal_response(group, binding, &w) == DOC_OK ? w.out.len : 0;
}
