/* What the fuzz targets share. Together they make one program. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "daemon/base/base.h"
#include "src/wire/wire.h"

struct target {
    const char *name;
    void (*run)(struct doc_reader *input);
    void (*make_seeds)(void);
    struct target *next;
};

void target_register(struct target *target);

#define FUZZ_TARGET(name, run, make_seeds)                                                         \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static struct target target = { #name, run, make_seeds, NULL };                            \
        target_register(&target);                                                                  \
    }

_Noreturn void check_failed(const char *condition, const char *file, int line);
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

/* A copy of exactly its length, so that ASan sees a read past it. Freed when the run ends. */
struct piece {
    uint8_t *bytes;
    size_t len;
};

struct piece piece_of(const void *bytes, size_t len);
bool piece_is(struct piece piece, const void *bytes, size_t len);

/* Reading the input never fails: past its end there are zeros and empty pieces. */
bool has_input(const struct doc_reader *input);
struct piece take_piece(struct doc_reader *input); /* after a byte that gives its length */
struct piece take_rest(struct doc_reader *input);

/* Write a seed into `seed`, then save it, which empties the writer. */
extern struct doc_writer seed;
void seed_piece(const void *bytes, size_t len);
void seed_text(const char *text);
void seed_save(void);

bool is_printable(const char *text);
void file_write(const char *name, const void *bytes, size_t len);

#endif
