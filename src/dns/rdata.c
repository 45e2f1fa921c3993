#include "src/dns/rdata.h"

enum { ANY_TAIL = -1 };

/* Some servers compress names in types that they may not, so those are here too. */
static const struct doc_dns_layout layouts[] = {
    { DOC_DNS_CNAME, 0, 0, 1, 0 },        { DOC_DNS_SOA, 0, 0, 2, 20 },
    { DOC_DNS_PTR, 0, 0, 1, 0 },          { DOC_DNS_NS, 0, 0, 1, 0 },
    { DOC_DNS_MX, 2, 0, 1, 0 },           { 3 /* MD */, 0, 0, 1, 0 },
    { 4 /* MF */, 0, 0, 1, 0 },           { 7 /* MB */, 0, 0, 1, 0 },
    { 8 /* MG */, 0, 0, 1, 0 },           { 9 /* MR */, 0, 0, 1, 0 },
    { 14 /* MINFO */, 0, 0, 2, 0 },       { 17 /* RP */, 0, 0, 2, 0 },
    { 18 /* AFSDB */, 2, 0, 1, 0 },       { 21 /* RT */, 2, 0, 1, 0 },
    { 24 /* SIG */, 18, 0, 1, ANY_TAIL }, { 26 /* PX */, 2, 0, 2, 0 },
    { 30 /* NXT */, 0, 0, 1, ANY_TAIL },  { DOC_DNS_SRV, 6, 0, 1, 0 },
    { 35 /* NAPTR */, 4, 3, 1, 0 },       { 36 /* KX */, 2, 0, 1, 0 },
    { DOC_DNS_DNAME, 0, 0, 1, 0 },        { DOC_DNS_RRSIG, 18, 0, 1, ANY_TAIL },
    { DOC_DNS_NSEC, 0, 0, 1, ANY_TAIL },
};

const struct doc_dns_layout *doc_dns_rdata_layout(uint16_t type)
{
    for (size_t i = 0; i < sizeof layouts / sizeof layouts[0]; i++)
        if (layouts[i].type == type)
            return &layouts[i];
    return NULL;
}

void doc_dns_rdata_skip_lead(struct doc_reader *r, const struct doc_dns_layout *layout)
{
    doc_reader_take(r, layout->lead);
    for (unsigned i = 0; i < layout->strings; i++)
        doc_reader_take(r, doc_reader_u8(r));
}

static void expand_name(struct doc_reader *r, struct doc_writer *out)
{
    struct doc_reader again = *r;
    size_t len = doc_dns_name_read(r, NULL);

    if (len > 0)
        doc_dns_name_read(&again, doc_writer_reserve(out, len));
}

static bool has_wrong_address_len(const struct doc_dns_record *record)
{
    return record->rclass == DOC_DNS_CLASS_IN &&
           ((record->type == DOC_DNS_A && record->rdata_len != 4) ||
            (record->type == DOC_DNS_AAAA && record->rdata_len != 16));
}

enum doc_status doc_dns_rdata_expand(const uint8_t *msg, const struct doc_dns_record *record,
                                     struct doc_writer *out)
{
    const struct doc_dns_layout *layout = doc_dns_rdata_layout(record->type);
    struct doc_reader r = { msg, record->rdata_pos + record->rdata_len, record->rdata_pos, false };

    struct doc_writer nowhere = { NULL, 0, 0, true };

    if (!out)
        out = &nowhere;
    if (layout) {
        doc_dns_rdata_skip_lead(&r, layout);
        doc_writer_bytes(out, msg + record->rdata_pos, r.pos - record->rdata_pos);
        for (unsigned i = 0; i < layout->names; i++)
            expand_name(&r, out);
        if (layout->tail != ANY_TAIL && r.len - r.pos != (size_t)layout->tail)
            return DOC_MALFORMED;
    }
    if (r.failed || has_wrong_address_len(record))
        return DOC_MALFORMED;
    doc_writer_bytes(out, msg + r.pos, r.len - r.pos);
    return out != &nowhere && out->failed ? DOC_NO_SPACE : DOC_OK;
}
