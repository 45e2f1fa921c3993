/*
 * fuzz --target=NAME [--seeds=FOLDER] [LIBFUZZER-ARGUMENT]...
 *
 * Without a target it lists them. Run it in an empty folder, since some targets write files there.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

static struct target *targets;
static const struct target *chosen;

static void **pieces;
static size_t piece_count, piece_cap;

static uint8_t seed_bytes[4096];
struct doc_writer seed = { seed_bytes, sizeof seed_bytes, 0, false };
static const char *seed_folder;

void target_register(struct target *target)
{
    target->next = targets;
    targets = target;
}

void check_failed(const char *condition, const char *file, int line)
{
    dprintf(STDERR_FILENO, "%s:%d: check failed: %s\n", file, line, condition);
    abort();
}

struct piece piece_of(const void *bytes, size_t len)
{
    if (piece_count == piece_cap) {
        piece_cap = 2 * piece_cap + 1024;
        pieces = reallocarray(pieces, piece_cap, sizeof *pieces);
    }
    uint8_t *copy = malloc(len); /* NOLINT(*UnixAPI): ASan gives an address even for no bytes */

    CHECK(pieces && copy);
    pieces[piece_count++] = copy;
    if (len > 0)
        memcpy(copy, bytes, len);
    return (struct piece){ copy, len };
}

bool piece_is(struct piece piece, const void *bytes, size_t len)
{
    return piece.len == len && (len == 0 || memcmp(piece.bytes, bytes, len) == 0);
}

bool has_input(const struct doc_reader *input)
{
    return !input->failed && input->pos < input->len;
}

static struct piece take_at_most(struct doc_reader *input, size_t len)
{
    size_t left = input->failed ? 0 : input->len - input->pos;

    len = len < left ? len : left;
    return piece_of(doc_reader_take(input, len), len);
}

struct piece take_piece(struct doc_reader *input)
{
    return take_at_most(input, doc_reader_u8(input));
}

struct piece take_rest(struct doc_reader *input)
{
    return take_at_most(input, SIZE_MAX);
}

bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return *text == '\0';
}

/* Not O_TRUNC, after which ext4 waits for the disk on every run. */
void file_write(const char *name, const void *bytes, size_t len)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    CHECK(fd >= 0 && write(fd, bytes, len) == (ssize_t)len);
    CHECK(ftruncate(fd, (off_t)len) == 0 && close(fd) == 0);
}

void seed_piece(const void *bytes, size_t len)
{
    CHECK(len <= UINT8_MAX);
    doc_writer_u8(&seed, (uint8_t)len);
    doc_writer_bytes(&seed, bytes, len);
}

void seed_text(const char *text)
{
    doc_writer_bytes(&seed, text, strlen(text));
}

void seed_save(void)
{
    static unsigned count;
    char path[PATH_MAX];

    CHECK(!seed.failed);
    text_format(path, sizeof path, "%s/seed-%u", seed_folder, count++);
    file_write(path, seed.buf, seed.len);
    seed.len = 0;
}

static const char *find_flag(int argc, char **argv, const char *prefix)
{
    for (int i = 1; i < argc; i++)
        if (strncmp(argv[i], prefix, strlen(prefix)) == 0)
            return argv[i] + strlen(prefix);
    return NULL;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *name = find_flag(*argc, *argv, "--target=");

    for (const struct target *target = targets; target; target = target->next) {
        if (!name)
            puts(target->name);
        else if (strcmp(target->name, name) == 0)
            chosen = target;
    }
    if (!name)
        exit(0);
    if (!chosen) {
        fprintf(stderr, "there is no target \"%s\"\n", name);
        exit(2);
    }
    log_set_level(LOG_EMERG);
    seed_folder = find_flag(*argc, *argv, "--seeds=");
    if (seed_folder)
        chosen->make_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    chosen->run(&(struct doc_reader){ data, len, 0, false });
    while (piece_count > 0)
        free(pieces[--piece_count]);
    return 0;
}
