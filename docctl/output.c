#include "docctl/output.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum exit_code complain(enum exit_code code, const char *format, ...)
{
    char text[2048];
    char escaped[4 * sizeof text];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_escape(escaped, sizeof escaped, text, strlen(text));
    fflush(stdout);
    fprintf(stderr, "docctl: %s\n", escaped);
    return code;
}

enum exit_code worse(enum exit_code a, enum exit_code b)
{
    return a > b ? a : b;
}

static bool wants_colour(void)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");

    return !(no_colour && *no_colour) && terminal && strcmp(terminal, "dumb") != 0 &&
           isatty(STDOUT_FILENO);
}

const char *style(enum style which)
{
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",     [STYLE_DIM] = "\033[2m",
        [STYLE_GOOD] = "\033[32m", [STYLE_WARNING] = "\033[33m", [STYLE_BAD] = "\033[1;31m",
    };

    return wants_colour() ? sequences[which] : "";
}

const char *duration_text(int64_t seconds, char out[DURATION_TEXT_MAX])
{
    int64_t minutes = seconds / 60;
    int64_t hours = minutes / 60;

    if (minutes < 2)
        text_format(out, DURATION_TEXT_MAX, "%" PRId64 " s", seconds);
    else if (hours == 0)
        text_format(out, DURATION_TEXT_MAX, "%" PRId64 " min", minutes);
    else if (hours < 24)
        text_format(out, DURATION_TEXT_MAX, "%" PRId64 " h %d min", hours, (int)(minutes % 60));
    else
        text_format(out, DURATION_TEXT_MAX, "%" PRId64 " d %d h", hours / 24, (int)(hours % 24));
    return out;
}

const char *field(json_object *object, const char *key)
{
    const char *text = json_get_text(object, key);
    return text ? text : "";
}

enum exit_code print_json(json_object *object)
{
    const char *text = json_format(object);

    if (!text)
        return complain(EXIT_NO_ANSWER, "out of memory");
    puts(text);
    return EXIT_OK;
}
