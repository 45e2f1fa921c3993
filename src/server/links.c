#include "src/server/links.h"

#include <string.h>

struct attribute {
    const char *name, *value;
    size_t value_len;
};

uint8_t doc_links_check(const struct doc_request *request)
{
    if (request->message.header.code != DOC_COAP_GET)
        return DOC_COAP_METHOD_NOT_ALLOWED;
    if (request->accept != DOC_REQUEST_ABSENT && request->accept != DOC_FORMAT_LINK)
        return DOC_COAP_NOT_ACCEPTABLE;
    return 0;
}

/* RFC 6690 section 4.1: "name=value", or "name=prefix*". */
static bool matches(const struct doc_coap_option *filter, const struct attribute *attribute)
{
    size_t name_len = strlen(attribute->name);

    if (filter->len < name_len || memcmp(filter->value, attribute->name, name_len) != 0)
        return false;
    if (filter->len == name_len)
        return true;

    const uint8_t *wanted = filter->value + name_len + 1;
    size_t len = filter->len - name_len - 1;
    bool is_prefix = len > 0 && wanted[len - 1] == '*';

    if (is_prefix)
        len--;
    return filter->value[name_len] == '=' &&
           (is_prefix ? len <= attribute->value_len : len == attribute->value_len) &&
           memcmp(wanted, attribute->value, len) == 0;
}

static bool passes(const struct doc_coap_option *filter, const char *path, size_t path_len)
{
    const struct attribute attributes[] = {
        { "href", path, path_len }, { "rt", "core.dns", 8 }, { "ct", "553", 3 },
        { "ct", "53", 2 },          { "obs", "", 0 },
    };

    for (size_t i = 0; i < sizeof attributes / sizeof attributes[0]; i++)
        if (matches(filter, &attributes[i]))
            return true;
    return false;
}

void doc_links_write(const struct doc_request *request, const char *path, struct doc_writer *out)
{
    static const char attributes[] = ">;rt=\"core.dns\";ct=\"553 53\";obs";
    struct doc_coap_option option = { 0 };
    size_t path_len = 0;

    if (path[0] != '/')
        path = "/";
    while (path[path_len] != '\0' && path[path_len] != '?')
        path_len++;
    while (doc_coap_next_option(&request->message, &option))
        if (option.number == DOC_COAP_URI_QUERY && !passes(&option, path, path_len))
            return;
    doc_writer_u8(out, '<');
    doc_writer_bytes(out, path, path_len);
    doc_writer_bytes(out, attributes, sizeof attributes - 1);
}
