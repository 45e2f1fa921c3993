/*
 * Reads the value of one setting into its field. Each may change the text; those for lists add to
 * the list. Errors name the value, and the caller adds the place.
 */
#ifndef DOCD_CONFIG_VALUES_H
#define DOCD_CONFIG_VALUES_H

#include "daemon/config/config.h"

struct value {
    char *text;
    void *field;
    const char *folder; /* where relative paths start */
};

typedef bool value_fn(const struct value *value, struct error *error);

struct choice {
    const char *name; /* NULL ends the list */
    int number;
};

bool value_number(const char *text, unsigned min, unsigned max, unsigned *out, struct error *error);
bool value_duration_ms(const char *text, uint64_t *out, struct error *error);
bool value_size(const char *text, uint64_t *out, struct error *error);
bool value_choice(const char *text, const struct choice *choices, int *out, struct error *error);

/* The next item of a list, which spaces or commas divide; NULL at the end. */
char *value_next_item(char **rest);

/* An absolute path, with credential:NAME followed. The caller frees it. */
char *value_to_path(const char *text, const char *folder, struct error *error);

/* With port 0 where none is given. */
bool value_address(struct address *address, const char *text, struct error *error);
/* Gives an address the port, unless it has one. */
void address_set_missing_port(struct address *address, uint16_t port);

value_fn value_bool;      /* bool */
value_fn value_path;      /* char *, which it replaces; NULL for an empty value */
value_fn value_names;     /* struct names */
value_fn value_domains;   /* struct names, where a network stands for its reverse zones */
value_fn value_addresses; /* struct addresses, with port 0 where none is given */
value_fn value_networks;  /* struct networks */
value_fn value_uris;      /* struct uris */

#endif
