/* Whether getaddrinfo reaches docd, and nothing but docd, for names on the network. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "docctl/checks.h"

#define NSSWITCH "/etc/nsswitch.conf"
#define RESOLVED_SOCKET "/run/systemd/resolve/io.systemd.Resolve"
#define USUAL_FIX "in " NSSWITCH ", write \"hosts: files doc [!UNAVAIL=return] dns\""
#define STRICT_FIX "to fail instead, write \"hosts: files doc\" in " NSSWITCH

/* What a module says, as nsswitch.conf(5) names it. */
enum { SUCCESS = 1, NOTFOUND = 2, UNAVAIL = 4, TRYAGAIN = 8, ANY_STATUS = 15 };
enum { MODULES_MAX = 32, LINE_MAX_LEN = 1024 };

struct hosts_line {
    struct module {
        char name[32];
        unsigned returns_on;
    } modules[MODULES_MAX];
    size_t count;
};

static unsigned read_status(const char *word)
{
    static const char *const names[] = { "SUCCESS", "NOTFOUND", "UNAVAIL", "TRYAGAIN" };
    bool negated = word[0] == '!';

    for (unsigned i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(word + negated, names[i]) == 0)
            return negated ? ANY_STATUS & ~(1U << i) : 1U << i;
    return 0;
}

/* Such as "NOTFOUND=return !UNAVAIL=continue". */
static void read_actions(struct module *module, char *text)
{
    char *rest = NULL;
    const char *status;
    const char *action;

    while ((status = strtok_r(text, "= \t", &rest)) && (action = strtok_r(NULL, "= \t", &rest))) {
        if (strcasecmp(action, "return") == 0)
            module->returns_on |= read_status(status);
        else
            module->returns_on &= ~read_status(status);
        text = NULL;
    }
}

static void read_modules(struct hosts_line *line, const char *text)
{
    char actions[LINE_MAX_LEN];

    line->count = 0;
    while (*(text += strspn(text, " \t\r\n]")) && line->count < MODULES_MAX) {
        size_t len = strcspn(text, *text == '[' ? "]" : " \t\r\n[");
        if (*text != '[') {
            struct module *module = &line->modules[line->count++];
            text_format(module->name, sizeof module->name, "%.*s", (int)len, text);
            module->returns_on = SUCCESS;
        } else if (line->count > 0) {
            text_format(actions, sizeof actions, "%.*s", (int)len - 1, text + 1);
            read_actions(&line->modules[line->count - 1], actions);
        }
        text += len;
    }
}

/* As glibc reads it: the last line counts, and "hosts" is in lower case. */
static void read_hosts_line(struct hosts_line *line)
{
    FILE *file = fopen(NSSWITCH, "re");
    char text[LINE_MAX_LEN];

    read_modules(line, "files dns");
    if (!file)
        return;
    while (fgets(text, sizeof text, file)) {
        const char *start = text + strspn(text, " \t");
        text[strcspn(text, "#")] = '\0';
        if (strncmp(start, "hosts", 5) == 0 && strspn(start + 5, " \t:") > 0)
            read_modules(line, start + 5 + strspn(start + 5, " \t:"));
    }
    fclose(file);
}

static bool stands_in_for_resolved(const struct doctor *doctor)
{
    struct uri uri;

    for (size_t i = 0; doctor_get_listener(doctor, i, &uri); i++)
        if (uri.scheme == SCHEME_VARLINK && strcmp(uri.path, RESOLVED_SOCKET) == 0)
            return true;
    return false;
}

static bool uses_network(const struct module *module)
{
    return strcmp(module->name, "dns") == 0 || strcmp(module->name, "resolve") == 0 ||
           strcmp(module->name, "doc") == 0;
}

static bool asks_docd(const struct doctor *doctor, const struct module *module)
{
    if (strcmp(module->name, "dns") == 0)
        return resolv_conf_names_docd(doctor);
    return strcmp(module->name, "doc") == 0 ||
           (strcmp(module->name, "resolve") == 0 && stands_in_for_resolved(doctor));
}

static const struct module *first_on_network(const struct doctor *doctor,
                                             const struct hosts_line *line, bool through_docd)
{
    for (const struct module *module = line->modules; module < line->modules + line->count;
         module++)
        if (uses_network(module) && asks_docd(doctor, module) == through_docd)
            return module;
    return NULL;
}

static bool is_installed(const struct module *module)
{
    char library[64];

    text_format(library, sizeof library, "libnss_%s.so.2", module->name);
    void *handle = dlopen(library, RTLD_LAZY);
    if (handle)
        dlclose(handle);
    return handle || strcmp(module->name, "dns") == 0;
}

/* `other` comes after `ours`, and asks somebody else. */
static void judge_fallback(struct doctor *doctor, const struct module *ours,
                           const struct module *other)
{
    unsigned reaches_other = NOTFOUND | UNAVAIL | TRYAGAIN;

    for (const struct module *module = ours; module < other; module++)
        if (asks_docd(doctor, module))
            reaches_other &= ~module->returns_on;
    if (reaches_other & (NOTFOUND | TRYAGAIN))
        finding(doctor, VERDICT_PROBLEM, USUAL_FIX,
                "a name that docd does not resolve leaks to \"%s\", which comes after \"%s\"",
                other->name, ours->name);
    else if (reaches_other)
        finding(doctor, VERDICT_WARNING, STRICT_FIX,
                "while docd is stopped, lookups fall back to \"%s\", as plain DNS", other->name);
    else
        finding(doctor, VERDICT_OK, NULL, "lookups go to docd, and never on to \"%s\"",
                other->name);
}

/* One whose names docd does not know, and so denies. */
static bool has_own_names(const struct module *module)
{
    return strncmp(module->name, "mdns", 4) == 0 || strncmp(module->name, "libvirt", 7) == 0 ||
           strcmp(module->name, "mymachines") == 0;
}

static void find_shadowed(struct doctor *doctor, const struct hosts_line *line,
                          const struct module *ours)
{
    char fix[128];

    for (const struct module *module = ours + 1; module < line->modules + line->count; module++) {
        if (!(ours->returns_on & NOTFOUND) || !has_own_names(module))
            continue;
        text_format(fix, sizeof fix, "in " NSSWITCH ", move \"%s\" to before \"%s\"", module->name,
                    ours->name);
        finding(doctor, VERDICT_PROBLEM, fix,
                "the names of \"%s\" do not resolve: no lookup gets past \"%s\"", module->name,
                ours->name);
    }
}

void check_nsswitch(struct doctor *doctor)
{
    struct hosts_line line;

    read_hosts_line(&line);
    const struct module *ours = first_on_network(doctor, &line, true);
    const struct module *other = first_on_network(doctor, &line, false);

    if (!ours)
        finding(doctor, VERDICT_PROBLEM, "install libnss-doc and, " USUAL_FIX,
                "programs do not ask docd: the hosts line has no \"doc\"");
    else if (other && other < ours)
        finding(doctor, VERDICT_PROBLEM, USUAL_FIX,
                "every name leaks to \"%s\", which comes before \"%s\"", other->name, ours->name);
    else if (!is_installed(ours))
        finding(doctor, VERDICT_PROBLEM, "install it, then run ldconfig",
                "the hosts line names \"%s\", but libnss_%s.so.2 cannot be loaded", ours->name,
                ours->name);
    else if (other)
        judge_fallback(doctor, ours, other);
    else
        finding(doctor, VERDICT_OK, NULL, "lookups go to docd, and to no other resolver");
    if (ours)
        find_shadowed(doctor, &line, ours);
}
