/* Sorts JSON objects. It keeps their text, which takes a tenth of the memory. */
#ifndef DOCD_DOCCTL_SORTER_H
#define DOCD_DOCCTL_SORTER_H

#include "docctl/output.h"

/* A zeroed sorter is empty. */
struct sorter {
    struct sorted *items;
    size_t count, cap, bytes;
};

/* The heaviest will come first; equals go by their "name", and then by their "type". */
enum exit_code sorter_add(struct sorter *sorter, json_object *object, int64_t weight);
/* Visits the objects in order until `visit` fails, and leaves the sorter empty. */
enum exit_code sorter_drain(struct sorter *sorter,
                            enum exit_code (*visit)(void *user, json_object *object), void *user);

#endif
