#include "daemon/resolve/policy.h"

#include "src/dns/builder.h"

/* Long enough to spare the link, and short enough for a corrected list to take effect. */
enum { REFUSAL_TTL_S = 300 };

/* RFC 2308 section 5: a denial is cached only with a SOA record. This is the shortest there is. */
static void add_soa(struct doc_dns_builder *builder)
{
    uint8_t rdata[1 + 1 + 5 * 4] = { 0 };

    doc_store_u32(rdata + sizeof rdata - 4, REFUSAL_TTL_S);
    doc_dns_build_record(builder, DOC_DNS_AUTHORITY,
                         &(struct doc_dns_new_record){ (const uint8_t *)"", DOC_DNS_SOA,
                                                       DOC_DNS_CLASS_IN, REFUSAL_TTL_S, rdata,
                                                       sizeof rdata });
}

static struct answer refusal(const struct query *query, const char *reason)
{
    static uint8_t message[512];
    struct doc_dns_question question = query->question;
    struct doc_dns_builder builder;

    doc_dns_name_lower(question.name);
    doc_dns_build_begin(&builder, message, sizeof message, 0,
                        DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA | DOC_DNS_NXDOMAIN);
    doc_dns_build_question(&builder, &question);
    add_soa(&builder);
    return (struct answer){ message,
                            builder.writer.len,
                            { SOURCE_LOCAL, .failure = FAILURE_BLOCKED, .reason = reason } };
}

bool policy_refuse_name(const struct query *query, const uint8_t *name, struct answer *answer)
{
    const struct listen_config *config = query->listener ? *query->listener : NULL;

    if (!config)
        return false;
    if (config->allow_names.is_given && !name_list_covers(&config->allow_names, name))
        *answer = refusal(query, "the name is not in AllowNames=");
    else if (config->block_names.count > 0 && name_list_covers(&config->block_names, name))
        *answer = refusal(query, "the name is in BlockNames=");
    else
        return false;
    return true;
}

/* A DNAME comes with the CNAME that it stands for. */
void policy_check_aliases(const struct query *query, struct answer *answer)
{
    const struct listen_config *config = query->listener ? *query->listener : NULL;
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    uint8_t target[DOC_DNS_NAME_MAX];

    if (!config || config->block_names.count == 0 ||
        !doc_dns_parse_begin(&parser, answer->message, answer->len))
        return;
    while (doc_dns_parse_next(&parser, &record) && record.section == DOC_DNS_ANSWER) {
        if (record.type != DOC_DNS_CNAME ||
            !doc_dns_get_name(answer->message, answer->len, record.rdata_pos, target))
            continue;
        doc_dns_name_lower(target);
        if (name_list_covers(&config->block_names, target)) {
            *answer = refusal(query, "the name is an alias of one in BlockNames=");
            return;
        }
    }
}
