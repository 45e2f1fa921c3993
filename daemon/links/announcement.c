#include "daemon/links/announcement.h"

#include <string.h>

#include "daemon/base/log.h"
#include "daemon/config/names.h"
#include "daemon/config/values.h"

enum { WORD_MAX = 320, DNS_PORT = 53 };

typedef bool add_fn(struct announcement *announcement, const char *text, struct error *error);

/* What the kernel allows in the name of an interface, within ASCII. */
static bool copy_name(char *out, size_t cap, const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at <= ' ' || *at > '~' || *at == '/' || *at == ':')
            return false;
    return doc_text_copy(out, cap, doc_text_of(text));
}

bool announcement_init(struct announcement *announcement, const char *interface,
                       const char *program, struct error *error)
{
    *announcement = (struct announcement){ 0 };
    if (!*interface || !copy_name(announcement->interface, IF_NAMESIZE, interface))
        return fail(error, "\"%s\" is not the name of an interface", interface);
    return !program || copy_name(announcement->program, PROGRAM_MAX, program) ||
           fail(error, "\"%s\" is not the name of a program", program);
}

void announcement_fini(struct announcement *announcement)
{
    names_fini(&announcement->domains);
    names_fini(&announcement->search);
}

static bool parse_server(struct address *server, const char *text)
{
    size_t len = strcspn(text, "%#");
    const char *after_zone = text[len] == '%' ? text + len + strcspn(text + len, "]#") : "";
    char bare[WORD_MAX];
    struct error ignored;

    text_format(bare, sizeof bare, "%.*s%.*s", (int)len, text, (int)strcspn(after_zone, "#"),
                after_zone);
    if (!*bare || !value_address(server, bare, &ignored))
        return false;
    address_set_missing_port(server, DNS_PORT);
    return address_is_unicast(server);
}

bool announcement_add_server(struct announcement *announcement, const char *text,
                             struct error *error)
{
    struct address server;

    if (!parse_server(&server, text))
        return fail(error, "\"%s\" is not the address of a server, such as 192.0.2.1", text);
    for (size_t i = 0; i < announcement->server_count; i++)
        if (address_equal(&announcement->servers[i], &server))
            return true;
    if (announcement->server_count == ANNOUNCED_SERVERS_MAX)
        return fail(error, "%s is one server too many", text);
    announcement->servers[announcement->server_count++] = server;
    return true;
}

bool announcement_add_domain(struct announcement *announcement, const char *text,
                             struct error *error)
{
    const char *bare = text + (*text == '~');
    bool is_root = strcmp(bare, ".") == 0;
    uint8_t name[DOC_DNS_NAME_MAX];

    if ((!is_root && !doc_host_name_is_valid(doc_host_name_without_root(doc_text_of(bare)))) ||
        !doc_dns_name_from_text(name, bare))
        return fail(error, "\"%s\" is not a domain name in ASCII", text);
    doc_dns_name_lower(name);
    if (announcement->domains.count == ANNOUNCED_DOMAINS_MAX &&
        !names_have(&announcement->domains, name))
        return fail(error, "%s is one domain too many", text);
    return (names_add(&announcement->domains, name) &&
            (bare != text || is_root || names_add(&announcement->search, name))) ||
           fail(error, "out of memory");
}

static bool add_routing_domain(struct announcement *announcement, const char *text,
                               struct error *error)
{
    char marked[WORD_MAX + 1];

    text_format(marked, sizeof marked, "~%s", text);
    return announcement_add_domain(announcement, marked, error);
}

static void add_words(struct announcement *announcement, struct doc_text words, add_fn *add)
{
    struct doc_text word;
    char text[WORD_MAX];
    struct error error;

    while (doc_text_next_word(&words, &word) && word.at[0] != ';') {
        text_escape(text, sizeof text, word.at, word.len);
        if (!add(announcement, text, &error))
            log_limited(LOG_WARNING, "%s: %s; skipping it", announcement->interface, error.text);
    }
}

/* Unlike in glibc, the lines add up: a lease's domain is announced even beside a search list. */
void announcement_read_resolv_conf(struct announcement *announcement, struct doc_text text)
{
    struct doc_text line, keyword;

    while (doc_text_next_line(&text, &line)) {
        if (!doc_text_next_word(&line, &keyword))
            continue;
        if (doc_text_equal(keyword, doc_text_of("nameserver")))
            add_words(announcement, line, announcement_add_server);
        else if (doc_text_equal(keyword, doc_text_of("search")) ||
                 doc_text_equal(keyword, doc_text_of("domain")))
            add_words(announcement, line, announcement_add_domain);
    }
}

void announcement_read_networkd(struct announcement *announcement, struct doc_text text)
{
    static const struct {
        const char *key;
        add_fn *add;
    } keys[] = {
        { "DNS=", announcement_add_server },
        { "DOMAINS=", announcement_add_domain },
        { "ROUTE_DOMAINS=", add_routing_domain },
        /* These two are in the file of a lease. */
        { "DOMAINNAME=", add_routing_domain },
        { "DOMAIN_SEARCH_LIST=", add_routing_domain },
    };

    /* Not doc_text_next_line, for which the # in "192.0.2.1#name" starts a comment. */
    while (text.len > 0) {
        const char *end = memchr(text.at, '\n', text.len);
        size_t len = end ? (size_t)(end - text.at) + 1 : text.len;

        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            size_t key_len = strlen(keys[i].key), value_end = len - (end != NULL);

            if (value_end >= key_len && memcmp(text.at, keys[i].key, key_len) == 0)
                add_words(announcement, (struct doc_text){ text.at + key_len, value_end - key_len },
                          keys[i].add);
        }
        text = (struct doc_text){ text.at + len, text.len - len };
    }
}

static bool add_array(struct announcement *announcement, json_object *array, add_fn *add,
                      struct error *error)
{
    for (size_t i = 0; i < json_count(array); i++) {
        json_object *item = json_at(array, i);

        if (!json_object_is_type(item, json_type_string) ||
            strlen(json_object_get_string(item)) != (size_t)json_object_get_string_len(item))
            return fail(error, "servers and domains are strings");
        if (!add(announcement, json_object_get_string(item), error))
            return false;
    }
    return true;
}

bool announcement_from_json(struct announcement *announcement, json_object *object,
                            struct error *error)
{
    const char *interface = json_get_text(object, "interface");
    int64_t metric = json_get_int(object, "metric");

    if (!announcement_init(announcement, interface ? interface : "",
                           json_get_text(object, "program"), error))
        return false;
    if (metric < 0 || metric > UINT32_MAX)
        return fail(error, "the metric is out of range");
    announcement->metric = (unsigned)metric;
    return add_array(announcement, json_get(object, "servers"), announcement_add_server, error) &&
           add_array(announcement, json_get(object, "domains"), announcement_add_domain, error);
}

const char *server_format(const struct address *server, char out[ADDRESS_TEXT_MAX])
{
    address_format(server, out);
    if (address_port(server) != DNS_PORT)
        return out;
    size_t bracket = out[0] == '[', len = strlen(out) - strlen(":53") - 2 * bracket;

    memmove(out, out + bracket, len);
    out[len] = '\0';
    return out;
}

json_object *announcement_to_json(const struct announcement *announcement)
{
    json_object *out = json_object_new_object();
    json_object *servers = json_object_new_array(), *domains = json_object_new_array();
    char text[1 + DOC_DNS_NAME_TEXT_MAX];

    for (size_t i = 0; i < announcement->server_count; i++)
        json_add_text(servers, NULL, server_format(&announcement->servers[i], text));
    text[0] = '~';
    for (size_t i = 0; i < announcement->domains.count; i++) {
        const uint8_t *domain = announcement->domains.items[i];

        doc_dns_name_to_text(text + 1, domain);
        json_add_text(domains, NULL, text + names_have(&announcement->search, domain));
    }
    json_add_text(out, "interface", announcement->interface);
    json_add_text(out, "program", announcement->program);
    json_add_int(out, "metric", announcement->metric);
    json_add(out, "servers", servers);
    json_add(out, "domains", domains);
    return out;
}
