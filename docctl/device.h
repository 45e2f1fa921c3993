/* The actions of "docctl device". Each has a file of its own. */
#ifndef DOCD_DOCCTL_DEVICE_H
#define DOCD_DOCCTL_DEVICE_H

#include "docctl/flags.h"
#include "docctl/output.h"

/* Sorted, and no two are the same. */
struct device_names {
    const char **items;
    size_t count;
};

enum exit_code device_add(const struct command *command, const struct device_names *names);
enum exit_code device_revoke(const struct command *command, const struct device_names *names);
enum exit_code device_init(const struct command *command, const char *stem);

/* The place of a name among them, or NULL. */
const char *const *device_names_find(const struct device_names *names, const char *name);

#endif
