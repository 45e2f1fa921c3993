#include "daemon/resolve/host_search.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/config/names.h"
#include "daemon/resolve/special.h"

static const uint8_t root[] = { 0 };

static bool is_word(struct doc_text word, const char *wanted)
{
    return doc_text_equal(word, doc_text_of(wanted));
}

static bool next_word(struct doc_text *words, struct doc_text *word)
{
    return doc_text_next_word(words, word) && word->at[0] != ';';
}

/* The domain is in lower case. */
static bool read_domain(uint8_t out[DOC_DNS_NAME_MAX], struct doc_text word)
{
    char text[DOC_DNS_NAME_MAX];

    out[0] = 0;
    if (is_word(word, "."))
        return true;
    if (word.at[0] == '.')
        word = (struct doc_text){ word.at + 1, word.len - 1 };
    word = doc_host_name_without_root(word);
    if (!doc_host_name_is_valid(word) || !doc_text_copy(text, sizeof text, word) ||
        doc_dns_name_from_text(out, text) == 0)
        return false;
    doc_dns_name_lower(out);
    return true;
}

static void report(const char *path, size_t line_number, struct doc_text word, const char *mistake)
{
    char quote[80];

    if (!path)
        return;
    text_escape(quote, sizeof quote, word.at, word.len);
    log_limited(LOG_WARNING, "%s:%zu: \"%s\" is %s; skipping it", path, line_number, quote,
                mistake);
}

/* As in glibc, a line replaces the list unless it names nothing. */
static bool read_domains(struct search *search, struct doc_text words, size_t count_max,
                         const char *path, size_t line_number)
{
    struct names *domains = &search->domains;
    uint8_t domain[DOC_DNS_NAME_MAX];
    struct doc_text word;

    for (bool first = true; next_word(&words, &word); first = false) {
        if (first)
            search_fini(search);
        if (domains->count == count_max)
            report(path, line_number, word, "one domain too many");
        else if (!read_domain(domain, word))
            report(path, line_number, word, "not a domain name");
        else if (!names_add(domains, domain))
            return false;
    }
    return true;
}

static void read_options(struct search *search, struct doc_text words)
{
    static const char key[] = "ndots:";
    struct doc_text word;
    char text[16];

    while (next_word(&words, &word)) {
        search->no_tld_query |= is_word(word, "no-tld-query") || is_word(word, "no_tld_query");
        search->no_aaaa |= is_word(word, "no-aaaa");
        if (!doc_text_copy(text, sizeof text, word) || strncasecmp(text, key, strlen(key)) != 0)
            continue;
        unsigned long ndots = strtoul(text + strlen(key), NULL, 10);
        search->ndots = ndots < SEARCH_NDOTS_MAX ? (unsigned)ndots : SEARCH_NDOTS_MAX;
    }
}

bool search_parse(struct search *search, const char *path, struct doc_text text)
{
    struct doc_text line;
    struct doc_text keyword;

    for (size_t line_number = 1; doc_text_next_line(&text, &line); line_number++) {
        if (!doc_text_next_word(&line, &keyword))
            continue;
        bool is_list = is_word(keyword, "search");

        if (is_word(keyword, "options"))
            read_options(search, line);
        if ((is_list || is_word(keyword, "domain")) &&
            !read_domains(search, line, is_list ? SEARCH_DOMAINS_MAX : 1, path, line_number)) {
            search_fini(search);
            return false;
        }
    }
    return true;
}

/* A last root, as in "search .", stays last. */
static bool join_domains(struct names *out, struct names first, const struct names *second)
{
    bool ends_in_root = first.count > 0 && first.items[first.count - 1][0] == 0;

    first.count -= ends_in_root;
    return names_add_all(out, &first) && names_add_all(out, second) &&
           (!ends_in_root || names_add(out, root));
}

/*
 * Otherwise a link would see, in clear, every public name that lacks the family asked for. DHCP
 * clients write their domains into resolv.conf too, so only Search= counts as the user's choice.
 */
static bool find_dotless(struct search *search, const struct resolver_config *config)
{
    for (size_t i = 0; i < search->domains.count; i++) {
        const uint8_t *domain = search->domains.items[i];

        if (*domain && names_cover(&config->link_domains, domain) &&
            !names_have(&config->search, domain) && !names_add(&search->dotless, domain))
            return false;
    }
    return true;
}

bool search_combine(struct search *search, const struct search *file,
                    const struct resolver_config *config, const char *own_name)
{
    const char *own_domain =
        config->resolv_conf && !config->has_search ? strchr(own_name, '.') : NULL;
    struct names *domains = &search->domains;

    *search = *file;
    search->domains = search->dotless = (struct names){ 0 };
    if (config->has_ndots)
        search->ndots = config->ndots;
    bool ok = join_domains(domains, config->has_search ? config->search : file->domains,
                           &config->link_search);

    if (ok && domains->count == 0 && own_domain)
        ok = read_domains(search, doc_text_of(own_domain + 1), 1, NULL, 0);
    ok = ok && find_dotless(search, config);
    if (!ok)
        search_fini(search);
    return ok;
}

bool search_equal(const struct search *a, const struct search *b)
{
    return a->ndots == b->ndots && a->no_tld_query == b->no_tld_query && a->no_aaaa == b->no_aaaa &&
           names_equal(&a->domains, &b->domains) && names_equal(&a->dotless, &b->dotless);
}

void search_fini(struct search *search)
{
    names_fini(&search->domains);
    names_fini(&search->dotless);
}

static unsigned count_dots(const uint8_t *name)
{
    unsigned labels = 0;

    for (; *name; name += *name + 1)
        labels++;
    return labels - 1;
}

/* A name that would be too long is left out. */
static bool add_candidate(struct names *candidates, const uint8_t *name, const uint8_t *domain)
{
    size_t name_len = doc_dns_name_len(name) - 1;
    size_t domain_len = doc_dns_name_len(domain);
    uint8_t candidate[DOC_DNS_NAME_MAX];

    if (name_len + domain_len > DOC_DNS_NAME_MAX)
        return true;
    memcpy(candidate, name, name_len);
    memcpy(candidate + name_len, domain, domain_len);
    return names_add(candidates, candidate);
}

bool search_expand(const struct search *search, const uint8_t *name, struct candidates *out)
{
    unsigned dots = count_dots(name);
    size_t domain_count = special_name_is_absolute(name) ? 0 : search->domains.count;

    *out = (struct candidates){ .as_is_first = dots >= search->ndots };
    if (out->as_is_first && !names_add(&out->names, name))
        return false;
    for (size_t i = 0; i < domain_count; i++) {
        if (dots > 0 && names_have(&search->dotless, search->domains.items[i]))
            continue;
        if (!add_candidate(&out->names, name, search->domains.items[i]))
            return false;
    }
    if (names_have(&out->names, name))
        return true;
    out->as_is_never = dots == 0 && search->no_tld_query && out->names.count > 0;
    out->as_is_last = !out->as_is_never;
    return out->as_is_never || names_add(&out->names, name);
}
