#include "tests/fuzz/state_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/keys/state.h"

int __wrap_fsync(int fd);

#define NAME "0123456789abcdef0123456789abcdef"
#define PATH STATE_FOLDER "/" NAME

enum { INSTANCE = 2, TEXT_MAX = 256 };

int __wrap_fsync(int fd)
{
    (void)fd;
    return 0;
}

static struct reservation reserve(uint32_t wanted)
{
    struct reservation r = { NAME, INSTANCE, .key_is_volatile = true, .wanted = wanted };

    state_reserve(".", &r, 1);
    CHECK(!r.ok || (r.start >= STATE_RANGE && r.start < r.end && r.end <= INSTANCE * STATE_RANGE));
    return r;
}

static struct piece stored(void)
{
    char text[2 * TEXT_MAX];
    FILE *file = fopen(PATH, "r");

    CHECK(file);
    struct piece content = piece_of(text, fread(text, 1, sizeof text, file));

    fclose(file);
    return content;
}

/* A fuzzer cannot guess the checksum, so a text that ends just before it gets the right one. */
static struct piece with_checksum(struct piece text)
{
    static const char label[] = "crc32 ";
    size_t covered = text.len - strlen(label);
    uint8_t out[2 * TEXT_MAX];
    uint32_t crc = UINT32_MAX;

    if (text.len < strlen(label) || memcmp(text.bytes + covered, label, strlen(label)) != 0)
        return text;
    for (size_t bit = 0; bit < 8 * covered; bit++)
        crc =
            (crc ^ (uint32_t)text.bytes[bit / 8] >> bit % 8) & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
    memcpy(out, text.bytes, text.len);
    text_format((char *)out + text.len, TEXT_MAX, "%08" PRIx32 "\n", ~crc);
    return piece_of(out, text.len + 9);
}

void check_state_file(struct piece text)
{
    char copy[2 * TEXT_MAX] = "";

    if (text.len > TEXT_MAX)
        return;
    text = with_checksum(text);
    (void)mkdir(STATE_FOLDER, 0700);
    file_write(PATH, text.bytes, text.len);
    struct reservation first = reserve(100);

    if (!first.ok) {
        CHECK(strstr(first.error.text, NAME) && piece_is(stored(), text.bytes, text.len));
        return;
    }
    const char *next = strstr(memcpy(copy, text.bytes, text.len), "\nnext ");
    struct reservation second = reserve(1);

    CHECK(next && first.start >= strtoull(next + strlen("\nnext "), NULL, 10));
    CHECK(strstr(copy, "\nkey " NAME "\ninstance 2\n") && !first.was_missing);
    CHECK(second.ok ? second.start == first.end : first.end == INSTANCE * STATE_RANGE);
}

/* From a young file to one near its end. Those two lack their checksum. */
void seed_state_files(void)
{
    (void)unlink(PATH);
    for (size_t i = 0; i < 5; i++) {
        CHECK(reserve(i ? UINT32_MAX - 10 : 1).ok);
        struct piece text = stored();

        doc_writer_bytes(&seed, text.bytes, text.len - (i % 4 ? 0 : 9));
        seed_save();
    }
}
