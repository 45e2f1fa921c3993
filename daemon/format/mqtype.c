#include "daemon/format/mqtype.h"

#include "daemon/format/dns_chain.h"
#include "daemon/format/edns.h"

enum { EDNS_UDP_SIZE = 1232, META_FIRST = 128, META_LAST = 255 };

bool qtypes_have(const struct qtypes *types, uint16_t type)
{
    for (size_t i = 0; i < types->count; i++)
        if (types->items[i] == type)
            return true;
    return false;
}

/* RFC 6895 section 3.1 */
static bool is_data_type(uint16_t type)
{
    return type != 0 && type != DOC_DNS_OPT && (type < META_FIRST || type > META_LAST);
}

static bool read_list(struct doc_reader *list, struct qtypes *types)
{
    uint8_t seen[(UINT16_MAX + 1) / 8] = { 0 };

    while (list->pos < list->len) {
        uint16_t type = doc_reader_u16(list);
        uint8_t bit = (uint8_t)(1U << type % 8);

        if (!is_data_type(type) || type == types->items[0] || (seen[type / 8] & bit))
            return false;
        seen[type / 8] |= bit;
        if (types->count < QTYPES_MAX)
            types->items[types->count++] = type;
    }
    return true;
}

enum mqtype_list mqtype_read_option(const uint8_t *msg, size_t len, uint16_t code,
                                    struct qtypes *types)
{
    struct doc_dns_parser parser;
    struct doc_reader list;
    unsigned options = edns_find_option(msg, len, code, &list);

    doc_dns_parse_begin(&parser, msg, len);
    *types = (struct qtypes){ { parser.qtype }, 1 };
    if (options == 0)
        return MQTYPE_ABSENT;
    if (options == 1 && is_data_type(parser.qtype) && read_list(&list, types))
        return MQTYPE_LISTED;
    types->count = 1;
    return MQTYPE_INVALID;
}

size_t mqtype_add_option(uint8_t *msg, size_t len, size_t cap, uint16_t code,
                         const struct qtypes *types)
{
    uint8_t list[2 * QTYPES_MAX];
    struct doc_writer w = { .buf = list, .cap = sizeof list };

    for (size_t i = 1; i < types->count; i++)
        doc_writer_u16(&w, types->items[i]);
    len = edns_ensure_opt(msg, len, cap, EDNS_UDP_SIZE);
    return edns_add_option(msg, len, cap, code, list, w.len);
}

bool mqtype_read_questions(const uint8_t *msg, size_t len, struct qtypes *types)
{
    struct doc_reader r = { .buf = msg, .len = len, .pos = DOC_DNS_HEADER_LEN };
    struct doc_dns_parser parser;
    struct doc_dns_question questions[2];

    if (!doc_dns_parse_begin(&parser, msg, len) || parser.count[DOC_DNS_QUESTION] != 2)
        return false;
    for (size_t i = 0; i < 2; i++) {
        doc_dns_name_read(&r, questions[i].name);
        questions[i].type = doc_reader_u16(&r);
        questions[i].rclass = doc_reader_u16(&r);
    }
    *types = (struct qtypes){ { questions[0].type, questions[1].type }, 2 };
    return qtypes_have(types, DOC_DNS_A) && qtypes_have(types, DOC_DNS_AAAA) &&
           questions[0].rclass == questions[1].rclass &&
           doc_dns_name_equal(questions[0].name, questions[1].name);
}

/* Copies the header, and the first question once for each type. */
static void begin_copy(struct doc_dns_builder *builder, const struct doc_dns_parser *from,
                       const struct qtypes *types, uint8_t *out, size_t cap)
{
    struct doc_dns_question question = { .rclass = from->qclass };

    doc_dns_get_name(from->reader.buf, from->reader.len, DOC_DNS_HEADER_LEN, question.name);
    doc_dns_build_begin(builder, out, cap, from->id, from->flags);
    for (size_t i = 0; i < types->count; i++) {
        question.type = types->items[i];
        doc_dns_build_question(builder, &question);
    }
}

size_t mqtype_set_questions(const uint8_t *msg, size_t len, const struct qtypes *types,
                            uint8_t *out, size_t cap)
{
    struct doc_dns_parser parser;
    struct doc_dns_builder builder;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, msg, len);
    begin_copy(&builder, &parser, types, out, cap);
    while (doc_dns_parse_next(&parser, &record))
        doc_dns_build_copy(&builder, msg, &record);
    return builder.writer.failed ? 0 : builder.writer.len;
}

/* A CDN may have given each type another alias, and a name can have only one. */
bool mqtype_can_merge(struct mqtype_part a, struct mqtype_part b)
{
    struct chain first, second;

    if (doc_load_u16(a.msg + 2) != doc_load_u16(b.msg + 2) || !chain_follow(&first, a.msg, a.len) ||
        !chain_follow(&second, b.msg, b.len) || first.link_count != second.link_count)
        return false;
    for (size_t i = 0; i < first.link_count; i++)
        if (!doc_dns_name_equal_at(a.msg, first.links[i].rdata_pos, b.msg,
                                   second.links[i].rdata_pos))
            return false;
    return true;
}

/* Signatures form a set for each type that they cover. */
static uint32_t set_type(const uint8_t *msg, const struct doc_dns_record *record)
{
    bool is_signature = record->type == DOC_DNS_RRSIG && record->rdata_len >= 2;

    return is_signature ? UINT32_C(0x10000) | doc_load_u16(msg + record->rdata_pos) : record->type;
}

static bool has_set_of(struct mqtype_part part, const uint8_t *msg,
                       const struct doc_dns_record *wanted)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, part.msg, part.len);
    while (doc_dns_parse_next(&parser, &record) && record.section <= wanted->section)
        if (record.section == wanted->section &&
            set_type(part.msg, &record) == set_type(msg, wanted) &&
            doc_dns_name_equal_at(part.msg, record.name_pos, msg, wanted->name_pos))
            return true;
    return false;
}

/* Copies the sets of one section of the last part that no earlier part has. */
static void add_new_sets(struct doc_dns_builder *builder, const struct mqtype_part *parts,
                         size_t last, enum doc_dns_section section)
{
    const uint8_t *msg = parts[last].msg;
    struct doc_dns_parser parser;
    struct doc_dns_record record, previous = { 0 };
    bool is_new = true;

    doc_dns_parse_begin(&parser, msg, parts[last].len);
    while (doc_dns_parse_next(&parser, &record)) {
        if (record.section != section)
            continue;
        /* Searching once a set keeps large answers from taking quadratic time. */
        if (previous.section != section || set_type(msg, &record) != set_type(msg, &previous) ||
            !doc_dns_name_equal_at(msg, record.name_pos, msg, previous.name_pos)) {
            is_new = true;
            for (size_t i = 0; is_new && i < last; i++)
                is_new = !has_set_of(parts[i], msg, &record);
        }
        if (is_new)
            doc_dns_build_copy(builder, msg, &record);
        previous = record;
    }
}

size_t mqtype_merge(const struct mqtype_part *parts, size_t count, uint8_t *out, size_t cap)
{
    struct doc_dns_parser first;
    struct doc_dns_builder builder;

    doc_dns_parse_begin(&first, parts[0].msg, parts[0].len);
    begin_copy(&builder, &first, &(struct qtypes){ { first.qtype }, 1 }, out, cap);
    for (unsigned section = DOC_DNS_ANSWER; section <= DOC_DNS_ADDITIONAL; section++)
        for (size_t i = 0; i < count; i++)
            add_new_sets(&builder, parts, i, (enum doc_dns_section)section);
    return builder.writer.failed ? 0 : builder.writer.len;
}
