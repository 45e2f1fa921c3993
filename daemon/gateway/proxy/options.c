#include "daemon/gateway/proxy/options.h"

#include <assert.h>

#include "src/coap/uri.h"

static void add(struct option_edits *edits, struct option_edit edit)
{
    assert(edits->count < OPTION_EDITS_MAX);
    edits->items[edits->count++] = edit;
}

void option_edits_remove(struct option_edits *edits, uint16_t number)
{
    add(edits, (struct option_edit){ .number = number, .kind = EDIT_REMOVE });
}

void option_edits_set_uint(struct option_edits *edits, uint16_t number, uint32_t value)
{
    add(edits, (struct option_edit){ .number = number, .kind = EDIT_UINT, .value = value });
}

void option_edits_set(struct option_edits *edits, uint16_t number, const void *bytes, size_t len)
{
    add(edits,
        (struct option_edit){ .number = number, .kind = EDIT_BYTES, .bytes = bytes, .len = len });
}

void option_edits_set_from_uri(struct option_edits *edits, uint16_t number, const char *path)
{
    add(edits, (struct option_edit){ .number = number, .kind = EDIT_URI, .bytes = path });
}

static void put_edit(struct doc_coap_writer *w, const struct option_edit *edit)
{
    if (edit->kind == EDIT_UINT)
        doc_coap_put_uint(w, edit->number, edit->value);
    else if (edit->kind == EDIT_BYTES)
        doc_coap_put_option(w, edit->number, edit->bytes, edit->len);
    else if (edit->kind == EDIT_URI && edit->number == DOC_COAP_URI_PATH)
        doc_coap_put_path(w, edit->bytes);
    else if (edit->kind == EDIT_URI)
        doc_coap_put_query(w, edit->bytes);
}

size_t option_edits_apply(const struct option_edits *edits, const struct doc_coap_header *header,
                          const struct doc_coap_message *m, uint8_t *out, size_t cap)
{
    struct doc_coap_option option = { 0 };
    struct doc_coap_writer w;
    size_t done = 0;

    doc_coap_begin(&w, out, cap, header);
    while (doc_coap_next_option(m, &option)) {
        while (done < edits->count && edits->items[done].number <= option.number)
            put_edit(&w, &edits->items[done++]);

        bool is_edited = done > 0 && edits->items[done - 1].number == option.number;

        if (!is_edited && (!edits->keep || edits->keep(option.number)))
            doc_coap_put_option(&w, option.number, option.value, option.len);
    }
    while (done < edits->count)
        put_edit(&w, &edits->items[done++]);
    doc_coap_put_payload(&w, m->payload, m->payload_len);
    return w.out.failed ? 0 : w.out.len;
}
