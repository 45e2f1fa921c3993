/* What the plugin answers by itself when the daemon does not. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "nss/sources.h"
#include "src/host/local.h"

static void offer_text(struct doc_host_local *local, char *text, size_t len)
{
    struct doc_text rest = doc_text_clean(text, len);
    struct doc_text line;

    while (doc_text_next_line(&rest, &line) && doc_host_local_offer(local, line))
        continue;
}

static bool offer_utf16(struct doc_host_local *local, char *utf16, size_t len)
{
    char *text = malloc(2 * len);

    if (!text)
        return false;
    if (doc_text_from_utf16(text, utf16, &len))
        offer_text(local, text, len);
    free(text);
    return true;
}

/* The file is read, not mapped, since an editor may cut it short. */
static bool offer_lines(struct doc_host_local *local, FILE *file)
{
    struct stat status;
    bool offered = true;

    if (fstat(fileno(file), &status) != 0 || status.st_size > DOC_HOSTS_FILE_MAX)
        return true;
    char *text = malloc((size_t)status.st_size + 1);

    if (!text)
        return false;
    size_t len = fread(text, 1, (size_t)status.st_size, file);

    if (doc_text_is_utf16(text, len))
        offered = offer_utf16(local, text, len);
    else
        offer_text(local, text, len);
    free(text);
    return offered;
}

static bool offer_hosts_file(struct doc_host_local *local)
{
    FILE *file = fopen("/etc/hosts", "re");

    if (!file)
        return errno != ENOMEM && errno != EMFILE && errno != ENFILE;
    bool offered = offer_lines(local, file);

    (void)fclose(file);
    return offered;
}

bool files_ask(const struct doc_host_request *request, struct reply *reply)
{
    struct utsname system;
    struct doc_host_local local = {
        .request = request,
        .own_name = uname(&system) == 0 ? system.nodename : "",
        .record = { .buf = malloc(DOC_HOSTS_RECORD_MAX), .cap = DOC_HOSTS_RECORD_MAX },
    };
    bool searched = local.record.buf && offer_hosts_file(&local);

    if (searched && doc_host_local_finish(&local))
        *reply = (struct reply){ local.record.buf, local.record.len };
    else
        free(local.record.buf);
    return searched;
}
