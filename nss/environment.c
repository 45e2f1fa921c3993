#include "nss/environment.h"

#include <stdlib.h>
#include <string.h>

#include "src/host/record.h"

static char overrides[DOC_HOST_OVERRIDES_MAX];

/* Adds a line with as many whole words as fit. */
static void add_line(const char *keyword, const char *value, size_t cap)
{
    struct doc_text words = { value, strcspn(value, "\r\n") };
    struct doc_text word;
    char *end = overrides + strlen(overrides);
    const char *limit = overrides + cap - sizeof "\n";

    end = stpcpy(end, keyword);
    while (doc_text_next_word(&words, &word) && word.len < (size_t)(limit - end)) {
        *end++ = ' ';
        end = mempcpy(end, word.at, word.len);
    }
    *end = '\n';
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *options = secure_getenv("RES_OPTIONS");
    const char *domains = secure_getenv("LOCALDOMAIN");

    if (options)
        add_line("options", options, sizeof overrides / 2);
    if (domains)
        add_line("search", domains[strspn(domains, " \t")] ? domains : ".", sizeof overrides);
}

const char *environment_overrides(void)
{
    return overrides;
}
