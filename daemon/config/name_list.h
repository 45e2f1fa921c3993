/* The domains of AllowNames= or BlockNames=, from lists in the formats that people download. */
#ifndef DOCD_CONFIG_NAME_LIST_H
#define DOCD_CONFIG_NAME_LIST_H

#include "daemon/base/base.h"

enum { NAME_LIST_FILE_MAX = 256 << 20 };

/* A zeroed list is empty. It keeps keyed hashes of 64 bits, and not the names. */
struct name_list {
    bool is_given; /* a file was read, even if an empty one */
    uint64_t *slots;
    size_t slot_count, count;
    uint64_t depths; /* a bit for each number of labels that an entry has */
};

/* What a rule such as "@@||example.org^" says in a list: it always lets a name pass. */
enum name_list_kind { NAMES_ALLOWED, NAMES_BLOCKED };

/* Adds a file. Lines that name no domain are skipped with a warning, unless nearly all are such. */
bool name_list_load(struct name_list *list, enum name_list_kind kind, const char *path,
                    struct error *error);
void name_list_fini(struct name_list *list);

enum name_list_result { NAME_LINE_READ, NAME_LINE_UNUSABLE, NAME_LINE_NO_MEMORY };

/* One trimmed line, which it may change. */
enum name_list_result name_list_add_line(struct name_list *list, enum name_list_kind kind,
                                         char *line);

/* Whether a name, in lower case, is one of the domains or lies below one. */
bool name_list_covers(const struct name_list *list, const uint8_t *name);

#endif
