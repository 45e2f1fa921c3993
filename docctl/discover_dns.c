#include "docctl/discover_dns.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "docctl/offer.h"
#include "docctl/print.h"

enum { ALIASES_MAX = 8, SVCB_OFFERS_MAX = 16 };

/* NULL after a complaint. */
static json_object *ask(struct asker *asker, const char *name, const char *type)
{
    json_object *parameters = json_object_new_object();

    json_add_text(parameters, "name", name);
    json_add_text(parameters, "type", type);
    json_add_bool(parameters, "search", false);
    json_object *answer = asker_ask(asker, parameters);
    if (!json_text_is(answer, "outcome", "failed"))
        return answer;
    complain(EXIT_NO_ANSWER, "%s: %s%s", name, outcome_text(answer),
             asker->resolver ? "" : "; --bootstrap ADDRESS asks a plain DNS server instead");
    json_object_put(answer);
    return NULL;
}

enum exit_code discover_addresses(struct asker *asker, const char *host, json_object *addresses)
{
    json_object *answer = ask(asker, host, NULL);
    json_object *records = json_get(answer, "records");

    if (!answer)
        return EXIT_NO_ANSWER;
    for (size_t i = 0; i < json_count(records) && i < OFFER_ADDRESSES_MAX; i++)
        json_add_text(addresses, NULL, field(json_at(records, i), "data"));
    json_object_put(answer);
    return EXIT_OK;
}

static int by_priority(const void *left, const void *right)
{
    long a = strtol(field(*(json_object *const *)left, "data"), NULL, 10);
    long b = strtol(field(*(json_object *const *)right, "data"), NULL, 10);

    return (a > b) - (a < b);
}

/* True for an AliasMode record, whose target then replaces `name` (RFC 9460 section 2.4.2). */
static bool read_record(json_object *record, json_object *offers, char name[DOC_DNS_NAME_TEXT_MAX])
{
    uint8_t target[DOC_DNS_NAME_MAX];
    long len = 0;
    uint8_t *bytes = OPENSSL_hexstr2buf(field(record, "dataHex"), &len);
    struct doc_reader rdata = { .buf = bytes, .len = (size_t)len };
    bool is_alias = false;

    if (doc_reader_u16(&rdata) != 0) {
        offers_add_svcb(offers, field(record, "name"), &rdata);
    } else if (doc_dns_name_read(&rdata, target)) {
        doc_dns_name_to_text(name, target);
        is_alias = true;
    }
    OPENSSL_free(bytes);
    return is_alias;
}

/* True if the search goes on at `name`. An alias to the root says that there is no service. */
static bool read_records(json_object *records, json_object *offers,
                         char name[DOC_DNS_NAME_TEXT_MAX])
{
    if (json_count(records) > 0)
        json_object_array_sort(records, by_priority);
    for (size_t i = 0; i < json_count(records) && json_count(offers) < SVCB_OFFERS_MAX; i++)
        if (json_text_is(json_at(records, i), "type", "SVCB") &&
            read_record(json_at(records, i), offers, name))
            return name[0] != '.';
    return false;
}

static enum exit_code add_missing_addresses(struct asker *asker, json_object *offers)
{
    enum exit_code code = EXIT_OK;
    struct error error;
    struct uri uri;

    for (size_t i = 0; code == EXIT_OK && i < json_count(offers); i++) {
        json_object *addresses = json_get(json_at(offers, i), "addresses");
        if (json_count(addresses) == 0 && uri_parse(&uri, field(json_at(offers, i), "uri"), &error))
            code = discover_addresses(asker, uri.host, addresses);
    }
    return code;
}

enum exit_code discover_by_svcb(struct asker *asker, const char *host, json_object *offers)
{
    char name[DOC_DNS_NAME_TEXT_MAX];

    text_format(name, sizeof name, "_dns.%s", host);
    for (int aliases = 0; aliases <= ALIASES_MAX; aliases++) {
        json_object *answer = ask(asker, name, "SVCB");
        if (!answer)
            return EXIT_NO_ANSWER;
        bool goes_on = read_records(json_get(answer, "records"), offers, name);
        json_object_put(answer);
        if (!goes_on)
            return add_missing_addresses(asker, offers);
    }
    return complain(EXIT_NO_ANSWER, "_dns.%s: its SVCB aliases form a loop, or too long a chain",
                    host);
}
