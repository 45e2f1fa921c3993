#include "daemon/control/varlink/answer.h"

#include <string.h>

#include "daemon/text/encode.h"
#include "daemon/text/record.h"
#include "daemon/text/types.h"
#include "src/dns/ttl.h"

enum {
    CHAIN_MAX = 16,
    /* Name compression lets a 64 KiB message unfold into megabytes. */
    RECORDS_TEXT_MAX = 512 * 1024,
    RECORD_OVERHEAD = 64,
};

static unsigned rcode_of(const uint8_t *msg)
{
    return doc_load_u16(msg + 2) & DOC_DNS_RCODE_MASK;
}

static bool find_answer(const uint8_t *msg, size_t len, const uint8_t *name, uint16_t type,
                        struct doc_dns_record *record)
{
    struct doc_dns_parser parser;

    if (!doc_dns_parse_begin(&parser, msg, len))
        return false;
    while (doc_dns_parse_next(&parser, record) && record->section == DOC_DNS_ANSWER)
        if ((record->type == type || type == DOC_DNS_ANY) &&
            doc_dns_name_equal_at(msg, record->name_pos, name, 0))
            return true;
    return false;
}

static enum host_outcome message_outcome(const uint8_t *msg, size_t len,
                                         uint8_t name[DOC_DNS_NAME_MAX])
{
    struct doc_dns_question question;
    struct doc_dns_record record;

    if (!doc_dns_get_question(msg, len, &question))
        return HOST_FAILED;
    memcpy(name, question.name, doc_dns_name_len(question.name));
    if (rcode_of(msg) != DOC_DNS_NOERROR)
        return rcode_of(msg) == DOC_DNS_NXDOMAIN ? HOST_NO_NAME : HOST_FAILED;
    for (unsigned links = 0; links <= CHAIN_MAX; links++) {
        if (find_answer(msg, len, name, question.type, &record))
            return HOST_FOUND;
        if (!find_answer(msg, len, name, DOC_DNS_CNAME, &record) ||
            !doc_dns_get_name(msg, len, record.rdata_pos, name))
            return HOST_NO_DATA;
    }
    return HOST_CNAME_LOOP;
}

enum host_outcome answer_outcome(const struct answer *answer, uint8_t name[DOC_DNS_NAME_MAX])
{
    if (answer->from.failure == FAILURE_CNAME_LOOP)
        return HOST_CNAME_LOOP;
    return message_outcome(answer->message, answer->len, name);
}

static void add_outcome(json_object *out, enum host_outcome outcome)
{
    static const char *const names[] = {
        [HOST_FOUND] = "found",     [HOST_NO_NAME] = "no_name",   [HOST_NO_DATA] = "no_data",
        [HOST_BAD_NAME] = "failed", [HOST_CNAME_LOOP] = "failed", [HOST_FAILED] = "failed",
    };

    json_add_text(out, "outcome", names[outcome]);
}

/* The interface's Failure type is coarser than the codes, and callers rely on its values. */
static const char *failure_class(const struct provenance *from)
{
    enum failure failure = from->failure;

    if (failure == FAILURE_NONE)
        return "bad_answer";
    if (failure == FAILURE_NO_UPSTREAM || failure == FAILURE_OVERLOAD)
        return failure_info(failure)->name;
    return provenance_is_timeout(from) ? "timeout" : "upstream";
}

static void add_failure(json_object *out, enum host_outcome outcome, const struct provenance *from)
{
    const char *failure = failure_class(from);
    enum failure code = from->failure == FAILURE_NONE ? FAILURE_SERVER : from->failure;
    const char *reason = from->reason ? from->reason : "the lookup failed";

    if (outcome == HOST_CNAME_LOOP) {
        failure = "bad_answer";
        code = FAILURE_CNAME_LOOP;
        reason = "its CNAME records form a loop, or too long a chain";
    } else if (outcome == HOST_BAD_NAME) {
        failure = "bad_name";
        reason = "not a host name, so it can only be looked up by type";
    }
    json_add_text(out, "failure", failure);
    json_add_text(out, "code", outcome == HOST_BAD_NAME ? NULL : failure_info(code)->name);
    json_add_text(out, "reason", reason);
}

static void add_extended_error(json_object *out, const struct provenance *from)
{
    struct ede ede = provenance_ede(from);

    if (!ede_is_set(&ede))
        return;

    json_object *error = json_object_new_object();

    json_add_int(error, "code", ede.code);
    json_add_text(error, "name", ede_name(ede.code));
    json_add_text(error, "text", ede.text);
    json_add(out, "extendedError", error);
}

static void add_result(json_object *out, enum host_outcome outcome, const struct provenance *from)
{
    static const char *const sources[] = {
        [SOURCE_LOCAL] = "local", [SOURCE_HOSTS] = "hosts",       [SOURCE_CACHE] = "cache",
        [SOURCE_STALE] = "stale", [SOURCE_UPSTREAM] = "upstream",
    };

    add_outcome(out, outcome);
    if (outcome != HOST_FOUND && outcome != HOST_NO_NAME && outcome != HOST_NO_DATA)
        add_failure(out, outcome, from);
    if (outcome != HOST_FOUND)
        json_add_text(out, "withheld", from->withheld);
    add_extended_error(out, from);
    if (from->failure == FAILURE_NONE)
        json_add_text(out, "source", sources[from->source]);
    json_add_text(out, "upstream", from->upstream);
    json_add_text(out, "protection", from->protection);
    json_add_bool(out, "revalidated", from->revalidated);
}

static json_object *new_record(const char *name, uint16_t type, uint16_t rclass, uint32_t ttl)
{
    json_object *record = json_object_new_object();
    char text[MNEMONIC_MAX];

    json_add_text(record, "name", name);
    json_add_int(record, "ttl", ttl);
    json_add_text(record, "class", class_to_text(rclass, text));
    json_add_text(record, "type", type_to_text(type, text));
    return record;
}

struct record_list {
    json_object *array;
    uint32_t age_s;
    size_t text_len;
};

static bool add_record(void *user, const struct doc_dns_new_record *record)
{
    struct record_list *list = user;
    char name[FQDN_TEXT_MAX];
    char *data = rdata_to_text(record);
    uint32_t ttl = record->ttl > list->age_s ? record->ttl - list->age_s : 0;
    json_object *out =
        new_record(fqdn_to_text(record->name, name), record->type, record->rclass, ttl);

    list->text_len += RECORD_OVERHEAD + strlen(name) + 2 * record->rdata_len;
    list->text_len += data ? strlen(data) : 0;
    json_add_owned(out, "data", data);
    json_add_owned(out, "dataHex", encode_to_text(encode_hex, record->rdata, record->rdata_len));
    if (list->text_len > RECORDS_TEXT_MAX) {
        json_object_put(out);
        return false;
    }
    json_add(list->array, NULL, out);
    return true;
}

static void add_records(json_object *out, const uint8_t *msg, size_t len, uint32_t age_s)
{
    struct record_list list = { .array = json_object_new_array(), .age_s = age_s };

    if (!records_each(msg, len, DOC_DNS_ANSWER, add_record, &list))
        json_add_bool(out, "truncated", true);
    json_add(out, "records", list.array);
}

void answer_describe(json_object *out, const struct answer *answer)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    char text[MNEMONIC_MAX];
    char reason[64];
    struct provenance from = answer->from;
    enum host_outcome outcome = answer_outcome(answer, name);

    text_format(reason, sizeof reason, "the server answered %s",
                rcode_to_text(rcode_of(answer->message), text));
    if (!from.reason)
        from.reason = reason;
    add_result(out, outcome, &from);
    json_add_bool(out, "authenticated", doc_load_u16(answer->message + 2) & DOC_DNS_AD);
    json_add_int(out, "ttl", doc_dns_ttl_min(answer->message, answer->len));
    add_records(out, answer->message, answer->len, 0);
}

static void add_host_result(json_object *out, const struct host_result *result)
{
    add_result(out, result->outcome, &result->from);
    json_add_bool(out, "authenticated", result->authenticated);
    json_add_int(out, "ttl", result->ttl);
}

static void add_host_names(json_object *out, const struct host_result *result)
{
    json_object *aliases = json_object_new_array();

    for (size_t i = 1; i < result->name_count; i++)
        json_add_text(aliases, NULL, result->names[i]);
    json_add_text(out, "canonicalName", result->names[0]);
    json_add(out, "aliases", aliases);
}

static const char *with_dot(const char *name, char out[FQDN_TEXT_MAX])
{
    text_format(out, FQDN_TEXT_MAX, "%s.", strcmp(name, ".") == 0 ? "" : name);
    return out;
}

static json_object *describe_address(const char *name, const struct host_address *address)
{
    bool ipv4 = address->family == AF_INET;
    char fqdn[FQDN_TEXT_MAX];
    json_object *record = new_record(with_dot(name, fqdn), ipv4 ? DOC_DNS_A : DOC_DNS_AAAA,
                                     DOC_DNS_CLASS_IN, address->ttl);

    json_add_owned(record, "data", encode_to_text(encode_address, address->bytes, ipv4 ? 4 : 16));
    return record;
}

void answer_describe_host(json_object *out, const struct host_result *result)
{
    json_object *records = json_object_new_array();

    add_host_result(out, result);
    if (result->outcome == HOST_FOUND) {
        add_host_names(out, result);
        for (size_t i = 0; i < result->address_count; i++)
            json_add(records, NULL, describe_address(result->names[0], &result->addresses[i]));
    }
    json_add(out, "records", records);
}

void answer_describe_reverse(json_object *out, const struct host_result *result,
                             const uint8_t *name)
{
    json_object *records = json_object_new_array();
    char text[FQDN_TEXT_MAX];

    add_host_result(out, result);
    for (size_t i = 0; result->outcome == HOST_FOUND && i < result->name_count; i++) {
        json_object *record =
            new_record(fqdn_to_text(name, text), DOC_DNS_PTR, DOC_DNS_CLASS_IN, result->ttl);
        json_add_text(record, "data", with_dot(result->names[i], text));
        json_add(records, NULL, record);
    }
    json_add(out, "records", records);
}

void answer_describe_question(json_object *out, const struct doc_dns_question *question)
{
    char text[DOC_DNS_NAME_TEXT_MAX];

    doc_dns_name_to_text(text, question->name);
    json_add_text(out, "name", text);
    json_add_text(out, "type", type_to_text(question->type, text));
}

json_object *answer_describe_cached(const struct cached_answer *entry)
{
    struct doc_dns_question question;
    uint8_t name[DOC_DNS_NAME_MAX];
    bool stale = entry->age_s >= entry->ttl_s;

    if (!doc_dns_get_question(entry->message, entry->len, &question))
        return NULL;
    json_object *out = json_object_new_object();
    answer_describe_question(out, &question);
    add_outcome(out, message_outcome(entry->message, entry->len, name));
    json_add_bool(out, "dnssec", entry->dnssec_ok);
    json_add_bool(out, "checkingDisabled", entry->checking_disabled);
    json_add_bool(out, "stale", stale);
    json_add_int(out, "ttl", stale ? 0 : entry->ttl_s - entry->age_s);
    json_add_int(out, "ageSeconds", entry->age_s);
    add_records(out, entry->message, entry->len, entry->age_s);
    return out;
}
