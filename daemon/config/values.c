#include "daemon/config/values.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/spelling.h"
#include "daemon/config/names.h"
#include "daemon/system/files.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define CREDENTIAL "credential:"

struct unit {
    const char *names; /* each between spaces; NULL ends the list */
    double factor;
};

bool value_number(const char *text, unsigned min, unsigned max, unsigned *out, struct error *error)
{
    unsigned long long number = strtoull(text, NULL, 10);

    if (!*text || text[strspn(text, DIGITS)] || number < min || number > max)
        return fail(error, "\"%s\" is not a whole number from %u to %u", text, min, max);
    *out = (unsigned)number;
    return true;
}

/* Reads a number and its unit, such as "1.5 s". A number alone takes the first unit. */
static bool read_term(const char **rest, const struct unit *units, double *sum, bool is_first)
{
    const char *text = *rest;
    size_t len = strspn(text, DIGITS ".");
    char word[24], *end;

    text_format(word, sizeof word, "%.*s", (int)len, text);
    double number = strtod(word, &end);
    if (len == 0 || (size_t)(end - word) != len)
        return false;
    text += len + strspn(text + len, " \t");
    len = strspn(text, LETTERS);
    if (len == 0 && (*text || !is_first))
        return false;
    text_format(word, sizeof word, " %.*s ", (int)len, text);
    while (len && units->names && !strcasestr(units->names, word))
        units++;
    *sum += number * units->factor;
    *rest = text + len + strspn(text + len, " \t");
    return units->names != NULL;
}

static bool read_quantity(const char *text, const struct unit *units, uint64_t *out)
{
    double sum = 0;

    for (bool is_first = true; is_first || *text; is_first = false)
        if (!read_term(&text, units, &sum, is_first))
            return false;
    *out = sum < 1e18 ? (uint64_t)(sum + 0.5) : UINT64_MAX;
    return true;
}

bool value_duration_ms(const char *text, uint64_t *out, struct error *error)
{
    static const struct unit units[] = {
        { " s sec secs second seconds ", 1e3 },
        { " ms msec ", 1 },
        { " m min mins minute minutes ", 60e3 },
        { " h hr hour hours ", 3600e3 },
        { " d day days ", 86400e3 },
        { " w week weeks ", 7 * 86400e3 },
        { NULL, 0 },
    };

    return read_quantity(text, units, out) ||
           fail(error, "\"%s\" is not a time such as 500ms, 1.5s, 5min, 2h or 1d", text);
}

bool value_size(const char *text, uint64_t *out, struct error *error)
{
    static const struct unit units[] = {
        { " B bytes ", 1 },
        { " K KB KiB ", 1 << 10 },
        { " M MB MiB ", 1 << 20 },
        { " G GB GiB ", 1 << 30 },
        { NULL, 0 },
    };

    return read_quantity(text, units, out) ||
           fail(error, "\"%s\" is not a size such as 4096, 512K or 1M", text);
}

bool value_choice(const char *text, const struct choice *choices, int *out, struct error *error)
{
    struct spelling spelling = { .typed = text };
    char list[128] = "";

    for (const struct choice *choice = choices; choice->name; choice++) {
        size_t len = strlen(list);

        if (strcasecmp(text, choice->name) == 0) {
            *out = choice->number;
            return true;
        }
        spelling_offer(&spelling, choice->name);
        text_format(list + len, sizeof list - len, "%s%s", len ? ", " : "", choice->name);
    }
    if (spelling.best)
        return fail(error, "\"%s\" is not one of %s; did you mean %s?", text, list, spelling.best);
    return fail(error, "\"%s\" is not one of %s", text, list);
}

bool value_bool(const struct value *value, struct error *error)
{
    static const struct choice choices[] = {
        { "yes", 1 }, { "no", 0 }, { "true", 1 }, { "false", 0 }, { "on", 1 },
        { "off", 0 }, { "1", 1 },  { "0", 0 },    { NULL, 0 },
    };
    int number;

    if (!value_choice(value->text, choices, &number, error))
        return false;
    *(bool *)value->field = number;
    return true;
}

char *value_to_path(const char *text, const char *folder, struct error *error)
{
    if (strncasecmp(text, CREDENTIAL, strlen(CREDENTIAL)) == 0) {
        text += strlen(CREDENTIAL);
        folder = getenv("CREDENTIALS_DIRECTORY");
        if (!*text || strchr(text, '/')) {
            fail(error, CREDENTIAL " needs a name without a slash");
            return NULL;
        }
        if (!folder || !*folder) {
            fail(error,
                 CREDENTIAL "%s needs LoadCredential= in the unit that starts docd: "
                            "CREDENTIALS_DIRECTORY is not set",
                 text);
            return NULL;
        }
    }
    char *path = path_join(folder, text);
    if (!path)
        fail(error, "out of memory");
    return path;
}

bool value_path(const struct value *value, struct error *error)
{
    char **path = value->field;

    free(*path);
    *path = *value->text ? value_to_path(value->text, value->folder, error) : NULL;
    return *path || !*value->text;
}

char *value_next_item(char **rest)
{
    char *item;

    while ((item = strsep(rest, " \t,\"")) && !*item)
        continue;
    return item;
}

/* Returns the list with a copy of the item at its end, or NULL, which leaves it as it was. */
static void *append(void *items, size_t *count, const void *item, size_t size, struct error *error)
{
    if (*count == CONFIG_LIST_MAX) {
        fail(error, "the list has more than %d items", CONFIG_LIST_MAX);
        return NULL;
    }
    char *grown = reallocarray(items, *count + 1, size);
    if (!grown) {
        fail(error, "out of memory");
        return NULL;
    }
    memcpy(grown + (*count)++ * size, item, size);
    return grown;
}

static bool parse_name(uint8_t *name, const char *text, struct error *error)
{
    /* systemd-resolved marks the domains that it routes by with a tilde. */
    const char *bare = text + (*text == '~');

    if (*bare == '*')
        return fail(error, "\"%s\": leave out the *, as a domain covers the names under it", text);
    if (bare[strspn(bare, LETTERS DIGITS "-_./")] || !doc_dns_name_from_text(name, bare))
        return fail(error, "\"%s\" is not a domain name in ASCII", text);
    doc_dns_name_lower(name);
    return true;
}

static bool add_name(struct names *list, const char *text, struct error *error)
{
    uint8_t name[DOC_DNS_NAME_MAX] = { 0 };
    void *items;

    if (!parse_name(name, text, error) ||
        !(items = append(list->items, &list->count, name, sizeof name, error)))
        return false;
    list->items = items;
    return true;
}

bool value_names(const struct value *value, struct error *error)
{
    for (char *rest = value->text, *item; (item = value_next_item(&rest));)
        if (!add_name(value->field, item, error))
            return false;
    return true;
}

static bool add_domain(struct names *list, const char *text, struct error *error)
{
    const char *bare = text + (*text == '~');
    struct network network;

    if (network_parse(&network, bare))
        return names_add_reverse_zones(list, &network) || fail(error, "out of memory");
    if (strchr(bare, ':') || (strchr(bare, '/') && !bare[strspn(bare, DIGITS "./")]))
        return fail(error, "\"%s\" is not a network such as 192.168.0.0/16 or fd00::/8", text);
    return add_name(list, text, error);
}

bool value_domains(const struct value *value, struct error *error)
{
    struct names *list = value->field;

    for (char *rest = value->text, *item; (item = value_next_item(&rest));) {
        if (!add_domain(list, item, error))
            return false;
        if (list->count > CONFIG_LIST_MAX)
            return fail(error, "the list has more than %d items", CONFIG_LIST_MAX);
    }
    return true;
}

bool value_address(struct address *address, const char *text, struct error *error)
{
    char as_uri[URI_MAX + 1];
    struct uri uri;

    if (address_parse(address, text, 0))
        return true;
    text_format(as_uri, sizeof as_uri, "%s%s", strstr(text, "://") ? "" : "dns://", text);
    if (!uri_parse(&uri, as_uri, error) || uri.scheme != SCHEME_DNS ||
        uri.address.sa.sa_family == AF_UNSPEC)
        return fail(error, "\"%s\" is not an address such as 192.0.2.1 or [2001:db8::1]:5683",
                    text);
    *address = uri.address;
    if (text[strlen(text) - 1] == ']')
        address->in6.sin6_port = 0;
    return true;
}

void address_set_missing_port(struct address *address, uint16_t port)
{
    if (address_port(address) != 0)
        return;
    if (address->sa.sa_family == AF_INET)
        address->in.sin_port = htons(port);
    else
        address->in6.sin6_port = htons(port);
}

bool value_addresses(const struct value *value, struct error *error)
{
    struct addresses *list = value->field;

    for (char *rest = value->text, *item; (item = value_next_item(&rest));) {
        struct address address;
        void *items;

        if (!value_address(&address, item, error) ||
            !(items = append(list->items, &list->count, &address, sizeof address, error)))
            return false;
        list->items = items;
    }
    return true;
}

bool value_networks(const struct value *value, struct error *error)
{
    struct networks *list = value->field;

    for (char *rest = value->text, *item; (item = value_next_item(&rest));) {
        struct network network;

        if (!network_parse(&network, item))
            return fail(error, "\"%s\" is not a network such as 10.0.0.0/8 or fd00::/8", item);
        void *items = append(list->items, &list->count, &network, sizeof network, error);
        if (!items)
            return false;
        list->items = items;
    }
    return true;
}

bool value_uris(const struct value *value, struct error *error)
{
    struct uris *list = value->field;

    for (char *rest = value->text, *item; (item = value_next_item(&rest));) {
        struct uri uri;
        void *items;

        if (!uri_parse(&uri, item, error) ||
            !(items = append(list->items, &list->count, &uri, sizeof uri, error)))
            return false;
        list->items = items;
    }
    return true;
}
