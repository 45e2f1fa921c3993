/* The command line: one table of flags, which the parser, the help and the settings all read. */
#ifndef DOCD_DOCCTL_FLAGS_H
#define DOCD_DOCCTL_FLAGS_H

#include "daemon/base/base.h"

/* A verb names the groups that it takes. */
enum flag_group {
    FLAGS_GENERAL = 1 << 0,
    FLAGS_JSON = 1 << 1,
    FLAGS_QUERY = 1 << 2,
    FLAGS_KEYGEN = 1 << 3,
    FLAGS_CONNECTION = 1 << 4, /* where a server is, and its keys */
    FLAGS_EXCHANGE = 1 << 5,   /* how questions are put to it */
    FLAGS_DEVICE = 1 << 6,
    FLAGS_FOLDER = 1 << 7,
    FLAGS_SORT = 1 << 8,
    FLAGS_LINK = 1 << 9,
};

struct flag {
    const char *name;
    char letter;          /* or 0 */
    const char *argument; /* its name in the help; NULL for a switch; with ... for a list */
    enum flag_group group;
    const char *section, *key; /* the setting that it stands for, or NULL */
    const char *help;
};

enum { GIVEN_MAX = 64 };

struct command {
    char **words; /* all that is not a flag; the verb is gone by the time that it runs */
    size_t word_count;
    struct given {
        const struct flag *flag;
        const char *value; /* "yes" for a switch */
    } given[GIVEN_MAX];
    size_t given_count;
};

/* Reorders argv, and points into it. */
bool command_parse(struct command *command, int argc, char **argv, struct error *error);
/* The last value of a flag such as "--type", or NULL. */
const char *command_flag(const struct command *command, const char *name);
/* The name of the first given flag that is in one of these groups, or NULL. */
const char *command_flag_in(const struct command *command, unsigned groups);

void flags_print(unsigned groups);

#endif
