/* An upstream's last error, for `docctl status` and the log. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/upstream/upstream.h"

/* The same problem is logged again only after it has been away for this long. */
enum { QUIET_MS = 10 * 60 * 1000 };

void upstream_note_failure(struct upstream *upstream, enum failure failure, const char *format, ...)
{
    struct error problem;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(problem.text, sizeof problem.text, format, arguments);
    va_end(arguments);
    if (strcmp(problem.text, upstream->last_error.text) != 0 ||
        now_ms() - upstream->last_error_ms > QUIET_MS)
        log_limited(LOG_WARNING, "%s: %s", upstream->config->uri.text, problem.text);
    fail(&upstream->last_error, "%s", problem.text);
    upstream->last_failure = failure;
    upstream->last_error_ms = now_ms();
}
