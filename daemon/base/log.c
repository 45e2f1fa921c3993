#include "daemon/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/loop.h"

enum { LINE_MAX_LEN = 1024, LIMIT_LINES = 3, LIMIT_PERIOD_MS = 60 * 1000 };

static _Atomic int threshold = LOG_INFO;

void log_set_level(int level)
{
    threshold = level;
}

int log_get_level(void)
{
    return threshold;
}

/* systemd.exec(5): the variable may be inherited, so it must name our own standard error. */
static bool writes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    char ours[48];
    struct stat status;

    if (!stream || fstat(STDERR_FILENO, &status) != 0)
        return false;
    text_format(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

__attribute__((format(printf, 3, 0))) static void emit(int level, const char *suffix,
                                                       const char *format, va_list arguments)
{
    int saved_errno = errno;
    char raw[LINE_MAX_LEN];
    char text[2 * LINE_MAX_LEN];

    (void)vsnprintf(raw, sizeof raw, format, arguments);
    text_escape(text, sizeof text, raw, strlen(raw));
    if (writes_to_journal())
        (void)fprintf(stderr, "<%d>%s%s\n", level, text, suffix);
    else
        (void)fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, text, suffix);
    errno = saved_errno;
}

void log_line(int level, const char *format, ...)
{
    va_list arguments;

    if (level > threshold)
        return;
    va_start(arguments, format);
    emit(level, "", format, arguments);
    va_end(arguments);
}

void log_line_within(struct log_limit *limit, int level, const char *format, ...)
{
    char suffix[64] = "";
    va_list arguments;

    if (level > threshold)
        return;
    if (limit->lines == 0 || now_ms() - limit->since_ms >= LIMIT_PERIOD_MS) {
        limit->since_ms = now_ms();
        limit->lines = 0;
    }
    if (limit->lines == LIMIT_LINES) {
        limit->dropped++;
        return;
    }
    if (limit->dropped > 0)
        text_format(suffix, sizeof suffix, " (%u similar lines left out)", limit->dropped);
    limit->lines++;
    limit->dropped = 0;
    va_start(arguments, format);
    emit(level, suffix, format, arguments);
    va_end(arguments);
}
