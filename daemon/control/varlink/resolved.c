/*
 * io.systemd.Resolve, for the clients of systemd-resolved. Its NSS module is strict: it takes no
 * field that it does not know, and aborts its caller on an empty list or an unasked family.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/control/varlink/answer.h"
#include "daemon/control/varlink/call.h"
#include "daemon/control/varlink/resolved_record.h"
#include "daemon/text/record.h"
#include "daemon/text/types.h"

#define ERROR(name) "io.systemd.Resolve." name

enum {
    FLAG_DNS = 1 << 0,
    FLAG_PROTOCOLS = 0x1f, /* DNS, LLMNR and mDNS */
    FLAG_NO_SEARCH = 1 << 8,
    FLAG_AUTHENTICATED = 1 << 9,
    FLAG_NO_NETWORK = 1 << 15,
    FLAG_CONFIDENTIAL = 1 << 18,
    FLAG_SYNTHETIC = 1 << 19,
    FLAG_FROM_CACHE = 1 << 20,
    FLAG_FROM_NETWORK = 1 << 23,
};

struct pending {
    struct lookup *lookup;
    struct host_lookup *host_lookup;
};

static void cancel(struct varlink_call *call)
{
    struct pending *pending = call->pending;

    lookup_cancel(&pending->lookup);
    host_cancel(&pending->host_lookup);
    free(pending);
}

/* NULL if the call has failed. A name that the caller keeps from the DNS is never sent there. */
static struct pending *admit(struct varlink_call *call)
{
    int64_t flags = json_get_int(call->parameters, "flags");

    if (flags < 0)
        call_fail_parameter(call, "flags");
    else if (flags & FLAG_NO_NETWORK || (flags & FLAG_PROTOCOLS && !(flags & FLAG_DNS)))
        call_fail_text(call, ERROR("NoSource"), NULL, NULL);
    else
        return call_defer(call, sizeof(struct pending), cancel);
    return NULL;
}

static void reply(struct varlink_call *call, json_object *out, const struct provenance *from,
                  bool authenticated)
{
    uint64_t flags = FLAG_DNS | (authenticated ? FLAG_AUTHENTICATED : 0);

    if (from->source == SOURCE_LOCAL || from->source == SOURCE_HOSTS)
        flags |= FLAG_SYNTHETIC | FLAG_AUTHENTICATED | FLAG_CONFIDENTIAL;
    else
        flags |= from->source == SOURCE_UPSTREAM ? FLAG_FROM_NETWORK : FLAG_FROM_CACHE;
    if (from->protection && strcmp(from->protection, "none") != 0)
        flags |= FLAG_CONFIDENTIAL;
    json_add_int(out, "flags", flags);
    call_reply(call, out);
}

/* Clients read every DNSError as "no such name", so a SERVFAIL must not be one. */
static const char *error_for(enum host_outcome outcome, const struct provenance *from)
{
    if (outcome == HOST_NO_DATA)
        return ERROR("NoSuchResourceRecord");
    if (outcome == HOST_CNAME_LOOP)
        return ERROR("CNAMELoop");
    if (from->failure == FAILURE_NO_UPSTREAM)
        return ERROR("NoNameServers");
    return provenance_is_timeout(from) ? ERROR("QueryTimedOut") : ERROR("MaxAttemptsReached");
}

static void reply_error(struct varlink_call *call, enum host_outcome outcome,
                        const struct provenance *from)
{
    if (outcome == HOST_BAD_NAME)
        call_fail_parameter(call, "name");
    else if (outcome == HOST_NO_NAME)
        call_fail(call, ERROR("DNSError"),
                  json_wrap("rcode", json_object_new_int(DOC_DNS_NXDOMAIN)));
    else
        call_fail_text(call, error_for(outcome, from), NULL, NULL);
}

static json_object *describe_address(const struct host_address *address)
{
    json_object *out = json_wrap("family", json_object_new_int(address->family));

    json_add(out, "address", resolved_bytes(address->bytes, address->family == AF_INET ? 4 : 16));
    return out;
}

static void on_addresses(void *user, const struct host_result *result)
{
    struct varlink_call *call = user;
    int64_t family = json_get_int(call->parameters, "family");

    free(call->pending);
    if (result->outcome != HOST_FOUND) {
        reply_error(call, result->outcome, &result->from);
        return;
    }
    json_object *addresses = json_object_new_array();
    for (size_t i = 0; i < result->address_count; i++)
        if (family == AF_UNSPEC || family == result->addresses[i].family)
            json_add(addresses, NULL, describe_address(&result->addresses[i]));
    if (json_is_whole(addresses) && json_count(addresses) == 0) {
        json_object_put(addresses);
        reply_error(call, HOST_NO_DATA, &result->from);
        return;
    }
    json_object *out = json_wrap("addresses", addresses);
    json_add_text(out, "name", result->names[0]);
    reply(call, out, &result->from, result->authenticated);
}

static void resolve_hostname(struct varlink_call *call)
{
    int64_t family = json_get_int(call->parameters, "family");
    struct host_query query = {
        .name = json_get_text(call->parameters, "name"),
        .family = (int)family,
        .no_search = json_get_int(call->parameters, "flags") & FLAG_NO_SEARCH,
        .client = call->client,
        .on_result = on_addresses,
        .user = call,
    };

    if (family != AF_UNSPEC && family != AF_INET && family != AF_INET6) {
        call_fail_parameter(call, "family");
        return;
    }
    struct pending *pending = admit(call);
    if (pending)
        host_ask(call->service->resolver, &query, &pending->host_lookup);
}

static void on_names(void *user, const struct host_result *result)
{
    struct varlink_call *call = user;

    free(call->pending);
    if (result->outcome != HOST_FOUND) {
        reply_error(call, result->outcome, &result->from);
        return;
    }
    json_object *names = json_object_new_array();
    for (size_t i = 0; i < result->name_count; i++)
        json_add(names, NULL, json_wrap("name", json_object_new_string(result->names[i])));
    reply(call, json_wrap("names", names), &result->from, result->authenticated);
}

static bool read_bytes(json_object *array, uint8_t *out)
{
    for (size_t i = 0; i < json_count(array); i++) {
        int64_t value = json_object_get_int64(json_at(array, i));
        if (!json_object_is_type(json_at(array, i), json_type_int) || value < 0 || value > 255)
            return false;
        out[i] = (uint8_t)value;
    }
    return true;
}

static void resolve_address(struct varlink_call *call)
{
    int64_t family = json_get_int(call->parameters, "family");
    json_object *address = json_get(call->parameters, "address");
    uint8_t bytes[16];
    struct host_query query = { .address = bytes,
                                .family = (int)family,
                                .client = call->client,
                                .on_result = on_names,
                                .user = call };

    if (family != AF_INET && family != AF_INET6) {
        call_fail_parameter(call, "family");
    } else if (json_count(address) != (family == AF_INET ? 4 : 16)) {
        call_fail_text(call, ERROR("BadAddressSize"), NULL, NULL);
    } else if (!read_bytes(address, bytes)) {
        call_fail_parameter(call, "address");
    } else {
        struct pending *pending = admit(call);
        if (pending)
            host_ask(call->service->resolver, &query, &pending->host_lookup);
    }
}

struct wanted {
    uint8_t name[DOC_DNS_NAME_MAX];
    int64_t type;
    json_object *records;
    size_t bytes;
};

static bool add_if_wanted(void *user, const struct doc_dns_new_record *record)
{
    enum { UNFOLDED_MAX = 256 * 1024 }; /* name compression can hide megabytes */
    struct wanted *wanted = user;

    if ((record->type != wanted->type && wanted->type != DOC_DNS_ANY) ||
        !doc_dns_name_equal(record->name, wanted->name))
        return true;
    json_add(wanted->records, NULL, resolved_record(record));
    wanted->bytes += doc_dns_name_len(record->name) + record->rdata_len;
    return wanted->bytes <= UNFOLDED_MAX;
}

static void on_records(void *user, const struct answer *answer)
{
    struct varlink_call *call = user;
    struct wanted wanted = { .type = json_get_int(call->parameters, "type") };
    enum host_outcome outcome = answer_outcome(answer, wanted.name);

    free(call->pending);
    if (outcome != HOST_FOUND) {
        reply_error(call, outcome, &answer->from);
        return;
    }
    wanted.records = json_object_new_array();
    if (!records_each(answer->message, answer->len, DOC_DNS_ANSWER, add_if_wanted, &wanted))
        json_add(wanted.records, NULL, NULL);
    reply(call, json_wrap("rrs", wanted.records), &answer->from,
          doc_load_u16(answer->message + 2) & DOC_DNS_AD);
}

static void resolve_record(struct varlink_call *call)
{
    json_object *given = call->parameters;
    int64_t type = json_get_int(given, "type");
    int64_t rclass = json_get(given, "class") ? json_get_int(given, "class") : DOC_DNS_CLASS_IN;
    struct query query = { .question = { .type = (uint16_t)type, .rclass = DOC_DNS_CLASS_IN },
                           .client = call->client,
                           .on_answer = on_records,
                           .user = call };

    if (!doc_dns_name_from_text(query.question.name, json_get_text(given, "name"))) {
        call_fail_parameter(call, "name");
    } else if (type < 0 || type > UINT16_MAX) {
        call_fail_parameter(call, "type");
    } else if (rclass != DOC_DNS_CLASS_IN && rclass != DOC_DNS_ANY) {
        call_fail_parameter(call, "class");
    } else if (type == DOC_DNS_AXFR || type == DOC_DNS_IXFR) {
        call_fail_text(call, ERROR("ZoneTransfersNotPermitted"), NULL, NULL);
    } else if (!type_can_be_asked(query.question.type)) {
        call_fail_text(call, ERROR("ResourceRecordTypeInvalidForQuery"), NULL, NULL);
    } else {
        struct pending *pending = admit(call);
        if (pending)
            resolver_ask(call->service->resolver, &query, &pending->lookup);
    }
}

static const struct method methods[] = {
    { .name = "ResolveHostname",
      .run = resolve_hostname,
      .parameters = { { "ifindex", json_type_int, false },
                      { "name", json_type_string, true },
                      { "family", json_type_int, false },
                      { "flags", json_type_int, false } } },
    { .name = "ResolveAddress",
      .run = resolve_address,
      .parameters = { { "ifindex", json_type_int, false },
                      { "family", json_type_int, true },
                      { "address", json_type_array, true },
                      { "flags", json_type_int, false } } },
    { .name = "ResolveRecord",
      .run = resolve_record,
      .parameters = { { "ifindex", json_type_int, false },
                      { "name", json_type_string, true },
                      { "class", json_type_int, false },
                      { "type", json_type_int, true },
                      { "flags", json_type_int, false } } },
};

static const char description[] =
    "# The lookups of systemd-resolved, answered by docd.\n"
    "interface io.systemd.Resolve\n"
    "\n"
    "type ResolvedAddress (ifindex: ?int, family: int, address: []int)\n"
    "type ResolvedName (ifindex: ?int, name: string)\n"
    "type ResourceKey (class: ?int, type: int, name: string)\n"
    "type ResourceRecord (\n"
    "  key: ResourceKey, address: ?[]int, name: ?string, items: ?[]string,\n"
    "  priority: ?int, weight: ?int, port: ?int, exchange: ?string,\n"
    "  mname: ?string, rname: ?string,\n"
    "  serial: ?int, refresh: ?int, retry: ?int, expire: ?int, minimum: ?int\n"
    ")\n"
    "type ResolvedRecord (ifindex: ?int, rr: ?ResourceRecord, raw: string)\n"
    "\n"
    "method ResolveHostname(ifindex: ?int, name: string, family: ?int, flags: ?int) -> (\n"
    "  addresses: []ResolvedAddress, name: string, flags: int\n"
    ")\n"
    "method ResolveAddress(ifindex: ?int, family: int, address: []int, flags: ?int) -> (\n"
    "  names: []ResolvedName, flags: int\n"
    ")\n"
    "method ResolveRecord(ifindex: ?int, name: string, class: ?int, type: int, flags: ?int) -> (\n"
    "  rrs: []ResolvedRecord, flags: int\n"
    ")\n"
    "\n"
    "error NoNameServers ()\n"
    "error NoSuchResourceRecord ()\n"
    "error QueryTimedOut ()\n"
    "error MaxAttemptsReached ()\n"
    "error NoSource ()\n"
    "error DNSError (rcode: int)\n"
    "error CNAMELoop ()\n"
    "error BadAddressSize ()\n"
    "error ResourceRecordTypeInvalidForQuery ()\n"
    "error ZoneTransfersNotPermitted ()\n";

const struct interface resolve_interface = { "io.systemd.Resolve", description, methods,
                                             COUNT_OF(methods) };
