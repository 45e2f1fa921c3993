#include "src/host/local.h"

#include <arpa/inet.h>
#include <string.h>

static const struct doc_text localhost = { "localhost", 9 };
static const uint8_t loopback_ipv4[4] = { 127, 0, 0, 1 };
static const uint8_t loopback_ipv6[16] = { [15] = 1 };
/* As in nss-myhostname: an address of its own lets the reverse lookup give the name back. */
static const uint8_t own_ipv4[4] = { 127, 0, 0, 2 };

bool doc_hosts_line_read(struct doc_hosts_line *line, struct doc_text text)
{
    char address[INET6_ADDRSTRLEN];
    struct doc_text word;

    if (!doc_text_next_word(&text, &word) || !doc_text_copy(address, sizeof address, word))
        return false;
    line->names = text;
    line->address_len = strchr(address, ':') ? 16 : 4;
    return inet_pton(line->address_len == 4 ? AF_INET : AF_INET6, address, line->address) == 1;
}

bool doc_hosts_next_name(struct doc_text *names, struct doc_text *name)
{
    if (!doc_text_next_word(names, name))
        return false;
    *name = doc_host_name_without_root(*name);
    return true;
}

static struct doc_text asked_name(const struct doc_host_request *request)
{
    struct doc_text name = { (const char *)request->data, request->len };

    return doc_host_name_without_root(name);
}

static bool asks_for_address(const struct doc_host_request *request, const uint8_t *address,
                             size_t len)
{
    return request->len == len && memcmp(request->data, address, len) == 0;
}

bool doc_host_is_localhost(const struct doc_host_request *request)
{
    return request->kind == DOC_HOST_BY_NAME && doc_text_equal(asked_name(request), localhost);
}

static bool is_loopback(const uint8_t *address, size_t len)
{
    return len == 4 ? address[0] == 127 : memcmp(address, loopback_ipv6, len) == 0;
}

/* With `wanted` NULL, any valid name will do. */
static bool has_name(const struct doc_hosts_line *line, const struct doc_text *wanted)
{
    struct doc_text names = line->names;
    struct doc_text name;

    while (doc_hosts_next_name(&names, &name))
        if ((!wanted || doc_text_equal(name, *wanted)) && doc_host_name_is_valid(name))
            return true;
    return false;
}

static bool line_matches(const struct doc_host_local *local, const struct doc_hosts_line *line)
{
    if (local->for_device && is_loopback(line->address, line->address_len)) {
        struct doc_text own_name = doc_text_of(local->own_name);

        if (has_name(line, &own_name))
            return false;
    }
    if (local->request->kind == DOC_HOST_BY_ADDRESS)
        return asks_for_address(local->request, line->address, line->address_len) &&
               has_name(line, NULL);

    struct doc_text name = asked_name(local->request);
    return has_name(line, &name);
}

static bool record_has(const struct doc_writer *record, const struct doc_host_item *wanted)
{
    struct doc_reader items = { record->buf, record->len, DOC_HOST_RECORD_HEADER_LEN, false };
    struct doc_host_item item;

    while (doc_host_record_next(&items, &item)) {
        if (item.address_len != wanted->address_len)
            continue;
        if (item.address_len ? memcmp(item.address, wanted->address, item.address_len) == 0
                             : doc_text_equal(item.name, wanted->name))
            return true;
    }
    return false;
}

static void add_names(struct doc_host_local *local, struct doc_text names)
{
    struct doc_host_item item = { 0 };

    while (local->name_count < DOC_HOSTS_NAMES_MAX && doc_hosts_next_name(&names, &item.name)) {
        if (!doc_host_name_is_valid(item.name) || record_has(&local->record, &item))
            continue;
        doc_host_record_add_name(&local->record, item.name);
        local->name_count++;
    }
}

static void begin_once(struct doc_host_local *local, enum doc_host_status status)
{
    if (local->record.len == 0)
        doc_host_record_begin(&local->record, status, 0);
}

/* As glibc does, for a caller that takes IPv4 alone: ::1 is 127.0.0.1, and ::ffff:A is A. */
static void narrow_to_ipv4(struct doc_hosts_line *line)
{
    static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };

    if (line->address_len == 4)
        return;
    if (is_loopback(line->address, line->address_len))
        memcpy(line->address, loopback_ipv4, 4);
    else if (memcmp(line->address, mapped, sizeof mapped) == 0)
        memmove(line->address, line->address + sizeof mapped, 4);
    else
        return;
    line->address_len = 4;
}

bool doc_host_local_offer(struct doc_host_local *local, struct doc_text text)
{
    struct doc_hosts_line line;

    if (doc_host_is_localhost(local->request))
        return false;
    if (!doc_hosts_line_read(&line, text) || !line_matches(local, &line))
        return true;
    local->line_count++;

    if (local->request->kind == DOC_HOST_BY_ADDRESS) {
        begin_once(local, DOC_HOST_FOUND);
        add_names(local, line.names);
        return false;
    }
    if (local->request->address_len == 4 && !local->for_dns)
        narrow_to_ipv4(&line);
    if (doc_host_request_wants(local->request, line.address_len)) {
        struct doc_host_item item = { .address_len = line.address_len, .address = line.address };

        begin_once(local, DOC_HOST_FOUND);
        if (!record_has(&local->record, &item))
            doc_host_record_add_address(&local->record, line.address, line.address_len);
        add_names(local, line.names);
    }
    return local->line_count < DOC_HOSTS_LINES_MAX;
}

static bool answer_with(struct doc_host_local *local, struct doc_text name, const uint8_t *ipv4)
{
    begin_once(local, DOC_HOST_FOUND);
    doc_host_record_add_name(&local->record, name);
    if (doc_host_request_wants(local->request, 4))
        doc_host_record_add_address(&local->record, ipv4, 4);
    if (doc_host_request_wants(local->request, 16))
        doc_host_record_add_address(&local->record, loopback_ipv6, 16);
    return true;
}

static bool is_under(struct doc_text name, struct doc_text zone)
{
    if (name.len < zone.len)
        return false;
    size_t start = name.len - zone.len;

    return (start == 0 || name.at[start - 1] == '.') &&
           doc_text_equal((struct doc_text){ name.at + start, zone.len }, zone);
}

bool doc_host_is_loopback(const struct doc_host_request *request)
{
    if (request->kind == DOC_HOST_BY_ADDRESS)
        return is_loopback(request->data, request->len);
    /* RFC 6761 section 6.3, and nss-myhostname(8). */
    return is_under(asked_name(request), localhost) ||
           is_under(asked_name(request), doc_text_of("localhost.localdomain"));
}

bool doc_host_asks_for(const struct doc_host_request *request, const char *name)
{
    return request->kind == DOC_HOST_BY_NAME &&
           doc_text_equal(asked_name(request), doc_text_of(name));
}

bool doc_host_local_finish(struct doc_host_local *local)
{
    const struct doc_host_request *request = local->request;
    struct doc_text own_name = doc_text_of(local->for_device ? "" : local->own_name);

    if (local->line_count > 0) {
        begin_once(local, DOC_HOST_NO_DATA);
        return true;
    }
    if (request->kind == DOC_HOST_BY_ADDRESS) {
        bool is_own = asks_for_address(request, own_ipv4, 4) && doc_host_name_is_valid(own_name);

        return is_loopback(request->data, request->len) &&
               answer_with(local, is_own ? own_name : localhost, NULL);
    }
    if (doc_host_is_loopback(request))
        return answer_with(local, localhost, loopback_ipv4);
    return doc_text_equal(asked_name(request), own_name) && doc_host_name_is_valid(own_name) &&
           answer_with(local, own_name, own_ipv4);
}
