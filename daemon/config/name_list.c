#include "daemon/config/name_list.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/base/text_file.h"
#include "src/dns/name.h"

#define BLANKS " \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz.0123456789-_ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { SLOTS_MIN = 64, DEPTH_MAX = 63 };

/* The two low bits of a slot, so that 0 is a free one. */
enum entry_kind { ENTRY_DOMAIN = 1, ENTRY_EXCEPTION = 2 };

static uint64_t entry_of(const uint8_t *name, size_t len, enum entry_kind kind)
{
    return hash_bytes(name, len) << 2 | kind;
}

/* The slot that holds the entry, or else the free one where it belongs. */
static uint64_t *slot_for(const struct name_list *list, uint64_t entry)
{
    size_t mask = list->slot_count - 1, i = (size_t)(entry >> 2) & mask;

    while (list->slots[i] != 0 && list->slots[i] != entry)
        i = (i + 1) & mask;
    return &list->slots[i];
}

static bool grow(struct name_list *list)
{
    struct name_list larger = *list;

    larger.slot_count = MAX(SLOTS_MIN, 2 * list->slot_count);
    larger.slots = calloc(larger.slot_count, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < list->slot_count; i++)
        if (list->slots[i] != 0)
            *slot_for(&larger, list->slots[i]) = list->slots[i];
    free(list->slots);
    *list = larger;
    return true;
}

static unsigned count_labels(const uint8_t *name)
{
    unsigned count = 0;

    for (; *name; name += 1 + *name)
        count++;
    return count;
}

static uint64_t depth_bit(unsigned labels)
{
    return UINT64_C(1) << MIN(labels, DEPTH_MAX);
}

static bool has_above(const struct name_list *list, const uint8_t *name, enum entry_kind kind)
{
    const uint8_t *end = name + doc_dns_name_len(name);

    for (unsigned labels = count_labels(name); labels > 0; labels--, name += 1 + *name)
        if ((list->depths & depth_bit(labels)) &&
            *slot_for(list, entry_of(name, (size_t)(end - name), kind)) != 0)
            return true;
    return false;
}

bool name_list_covers(const struct name_list *list, const uint8_t *name)
{
    return has_above(list, name, ENTRY_DOMAIN) && !has_above(list, name, ENTRY_EXCEPTION);
}

static bool is_address(char *text)
{
    struct in6_addr address;
    char *zone = strchr(text, '%');

    if (zone)
        *zone = '\0';

    bool is_one =
        inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;

    if (zone)
        *zone = '%';
    return is_one;
}

static enum name_list_result add_domain(struct name_list *list, char *text, enum entry_kind kind)
{
    uint8_t name[DOC_DNS_NAME_MAX];

    text += text[0] == '*' && text[1] == '.';
    text += text[0] == '.';

    size_t len = text[strspn(text, NAME_CHARACTERS)] ? 0 : doc_dns_name_from_text(name, text);

    if (len <= 1 || is_address(text))
        return NAME_LINE_UNUSABLE;
    if (list->count >= list->slot_count / 4 * 3 && !grow(list))
        return NAME_LINE_NO_MEMORY;
    doc_dns_name_lower(name);

    uint64_t entry = entry_of(name, len, kind), *slot = slot_for(list, entry);

    list->count += *slot == 0;
    list->depths |= depth_bit(count_labels(name));
    *slot = entry;
    return NAME_LINE_READ;
}

/* Lists in hosts format start with the machine's own names, which are not meant. */
static bool is_own_name(char *name)
{
    return !strchr(name, '.') || strcasecmp(name, "localhost.localdomain") == 0 || is_address(name);
}

static enum name_list_result add_hosts(struct name_list *list, char *names)
{
    enum name_list_result worst = NAME_LINE_READ;
    char *rest;

    names[strcspn(names, "#")] = '\0';
    for (char *name = strtok_r(names, BLANKS, &rest); name; name = strtok_r(NULL, BLANKS, &rest)) {
        enum name_list_result result =
            is_own_name(name) ? NAME_LINE_READ : add_domain(list, name, ENTRY_DOMAIN);

        worst = MAX(worst, result);
    }
    return worst;
}

/* Rules of other programs that mean a whole domain. `after` is NULL if anything may follow. */
static const struct {
    const char *before;
    char end;
    const char *after;
    bool lets_pass;
} rules[] = {
    { "||", '^', "", false }, /* Adblock */
    { "||", '^', "$important", false },
    { "@@||", '^', "", true },
    { "@@||", '^', "$important", true },
    { "address=/", '/', NULL, false }, /* dnsmasq */
    { "local=/", '/', "", false },
    { "server=/", '/', "", false },
    { "local-zone: \"", '"', NULL, false }, /* unbound */
};

static enum name_list_result add_rule(struct name_list *list, enum name_list_kind kind, char *line)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        size_t len = strlen(rules[i].before);
        char *end =
            strncasecmp(line, rules[i].before, len) ? NULL : strchr(line + len, rules[i].end);

        if (!end || (rules[i].after ? strcasecmp(end + 1, rules[i].after) != 0
                                    : strchr(end + 1, rules[i].end) != NULL))
            continue;
        *end = '\0';
        return add_domain(list, line + len,
                          rules[i].lets_pass && kind == NAMES_BLOCKED ? ENTRY_EXCEPTION
                                                                      : ENTRY_DOMAIN);
    }
    return add_domain(list, line, ENTRY_DOMAIN);
}

static bool is_comment(const char *line)
{
    return !*line || strchr("#!;", *line) || strncasecmp(line, "[Adblock", 8) == 0 ||
           strcmp(line, "server:") == 0;
}

enum name_list_result name_list_add_line(struct name_list *list, enum name_list_kind kind,
                                         char *line)
{
    if (is_comment(line))
        return NAME_LINE_READ;
    /* Only after a space does "#" start a comment: "example.org##.ad" is about part of a page. */
    line = text_bare_value(line);

    char *blank = strpbrk(line, BLANKS);

    if (blank) {
        char kept = *blank;

        *blank = '\0';
        if (is_address(line))
            return add_hosts(list, blank + 1);
        *blank = kept;
    }
    return add_rule(list, kind, line);
}

static bool read_lines(struct name_list *list, enum name_list_kind kind, struct text_file *file,
                       struct error *error)
{
    unsigned used = 0, skipped = 0, first_skipped = 0;

    for (char *line; (line = text_file_next(file));) {
        if (is_comment(line))
            continue;

        enum name_list_result result = name_list_add_line(list, kind, line);

        if (result == NAME_LINE_NO_MEMORY)
            return fail(error, "%s: out of memory", file->path);
        if (result == NAME_LINE_READ)
            used++;
        else if (skipped++ == 0)
            first_skipped = file->line;
    }
    /* The error page of a failed download may have a line that is one word. */
    if (skipped > 0 && used <= skipped / 10)
        return fail(error,
                    "%s:%u: this is no list of domains; expected one a line, or hosts format",
                    file->path, first_skipped);
    if (used == 0)
        log_line(LOG_WARNING, "%s holds no names yet", file->path);
    if (skipped > 0)
        log_line(LOG_WARNING,
                 "%s:%u: skipped this line and %u more: not a whole domain in ASCII (xn--)",
                 file->path, first_skipped, skipped - 1);
    return true;
}

bool name_list_load(struct name_list *list, enum name_list_kind kind, const char *path,
                    struct error *error)
{
    struct text_file file;

    if (!text_file_open_up_to(&file, path, NAME_LIST_FILE_MAX, error))
        return false;

    bool ok = read_lines(list, kind, &file, error);

    text_file_close(&file);
    list->is_given = true;
    return ok;
}

void name_list_fini(struct name_list *list)
{
    free(list->slots);
    *list = (struct name_list){ 0 };
}
