#include "docctl/sorter.h"

#include <stdlib.h>
#include <string.h>

struct sorted {
    int64_t weight;
    char *text; /* the name, the type and the JSON, with a tab between them */
};

static bool make_room(struct sorter *sorter)
{
    if (sorter->count < sorter->cap)
        return true;

    size_t cap = 2 * sorter->cap + 64;
    struct sorted *items = reallocarray(sorter->items, cap, sizeof *items);

    if (items) {
        sorter->items = items;
        sorter->cap = cap;
    }
    return items != NULL;
}

enum exit_code sorter_add(struct sorter *sorter, json_object *object, int64_t weight)
{
    const char *json = json_format(object);
    char *text;

    if (!json || !make_room(sorter) ||
        asprintf(&text, "%s\t%s\t%s", field(object, "name"), field(object, "type"), json) < 0)
        return complain(EXIT_NO_ANSWER, "out of memory");
    sorter->items[sorter->count++] = (struct sorted){ weight, text };
    sorter->bytes += strlen(text);
    return EXIT_OK;
}

static int compare(const void *left, const void *right)
{
    const struct sorted *a = left, *b = right;

    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return strcmp(a->text, b->text);
}

enum exit_code sorter_drain(struct sorter *sorter,
                            enum exit_code (*visit)(void *user, json_object *object), void *user)
{
    enum exit_code code = EXIT_OK;

    if (sorter->count > 0)
        qsort(sorter->items, sorter->count, sizeof *sorter->items, compare);
    for (size_t i = 0; code == EXIT_OK && i < sorter->count; i++) {
        const char *json = strrchr(sorter->items[i].text, '\t') + 1;
        json_object *object = json_parse_object(json, JSON_TOKENER_DEFAULT_DEPTH);

        code = object ? visit(user, object) : complain(EXIT_NO_ANSWER, "out of memory");
        json_object_put(object);
    }
    for (size_t i = 0; i < sorter->count; i++)
        free(sorter->items[i].text);
    free(sorter->items);
    *sorter = (struct sorter){ 0 };
    return code;
}
