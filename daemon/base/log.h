/* Log lines to standard error, with priorities when that is the journal. */
#ifndef DOCD_LOG_H
#define DOCD_LOG_H

#include <syslog.h>

#include "daemon/base/base.h"

/* Levels are syslog's: LOG_ERR, LOG_WARNING, LOG_NOTICE, LOG_INFO (the default), LOG_DEBUG. */
void log_set_level(int level);
int log_get_level(void);

/* Control characters are escaped. Looked-up names belong at LOG_DEBUG only. */
void log_line(int level, const char *format, ...) PRINTF_LIKE(2);

struct log_limit {
    uint64_t since_ms;
    unsigned lines, dropped;
};

void log_line_within(struct log_limit *limit, int level, const char *format, ...) PRINTF_LIKE(3);

/* For what traffic can cause: a few lines a minute from each call site. */
#define log_limited(level, ...)                                                                    \
    do {                                                                                           \
        static struct log_limit limit_;                                                            \
        log_line_within(&limit_, level, __VA_ARGS__);                                              \
    } while (0)

#endif
