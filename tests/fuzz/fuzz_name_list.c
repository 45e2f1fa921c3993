/* No line of AllowNames= or BlockNames= covers the root, or undoes an allowed name. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/text_file.h"
#include "daemon/config/name_list.h"
#include "tests/fuzz/fuzz.h"

static void run(struct doc_reader *input)
{
    struct name_list list = { 0 };
    char first[] = "kept.example";

    CHECK(name_list_add_line(&list, NAMES_ALLOWED, first) == NAME_LINE_READ);
    while (has_input(input)) {
        struct piece piece = take_piece(input);
        char *line = strndup(piece.len > 0 ? (const char *)piece.bytes : "", piece.len);

        CHECK(line &&
              name_list_add_line(&list, NAMES_ALLOWED, text_trim(line)) != NAME_LINE_NO_MEMORY);
        free(line);
    }
    CHECK(list.count < list.slot_count && !name_list_covers(&list, (const uint8_t *)""));
    CHECK(name_list_covers(&list, (const uint8_t *)"\3www\4kept\7example"));
    name_list_fini(&list);
}

static void make_seeds(void)
{
    static const char *const lines[] = {
        "*.a.example # a comment",           "fe80::1%lo localhost b.example#c",
        "@@||kept.example^$important",       "address=/c.example/::",
        "local-zone: \"d.example.\" refuse",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++)
        seed_piece(lines[i], strlen(lines[i]));
    seed_save();
}

FUZZ_TARGET(name_list, run, make_seeds)
