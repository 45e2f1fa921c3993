#include "daemon/format/unpack.h"

#include <stdlib.h>
#include <string.h>

enum {
    TAG_TABLE = 113,
    TAG_STRAIGHT = 128,
    TAG_INVERTED = 136,
    ARGUMENT_TAG_COUNT = 8,
    TAG_SPLICE = 1115,
    TAG_NAMES = 28259,
};

struct unpacker {
    struct doc_reader input;
    struct unpacked *out;
    struct error *error;
    size_t cap, steps, depth, joined_len;
    size_t *table, table_len; /* where each item of the explicit table starts in the input */
    uint32_t *names;          /* the implicit table: the first label of each suffix */
    size_t name_count, scanned;
    size_t unsettled; /* items from here on may still move; SIZE_MAX if none */
};

static bool unpack_item(struct unpacker *u, struct doc_reader *r);

static bool step(struct unpacker *u)
{
    return ++u->steps <= UNPACK_ITEMS_MAX ||
           fail(u->error, "it unpacks to more than %d items", UNPACK_ITEMS_MAX);
}

static bool grow(struct unpacker *u)
{
    size_t cap = u->cap ? 2 * u->cap : 32;
    struct item *items = reallocarray(u->out->items, cap, sizeof *items);
    if (!items)
        return fail(u->error, "out of memory");
    u->out->items = items;

    uint32_t *names = reallocarray(u->names, cap, sizeof *names);
    if (!names)
        return fail(u->error, "out of memory");
    u->names = names;
    u->cap = cap;
    return true;
}

static bool push(struct unpacker *u, struct item item)
{
    if (!step(u) || (u->out->count == u->cap && !grow(u)))
        return false;
    u->out->items[u->out->count++] = item;
    return true;
}

static void drop(struct unpacker *u, size_t at, size_t count)
{
    struct item *items = u->out->items;

    u->out->count -= count;
    memmove(items + at, items + at + count, (u->out->count - at) * sizeof *items);
}

/* Every label that is not itself a repeat starts a suffix, in the order of appearance. */
static void note_names(struct unpacker *u)
{
    for (; u->scanned < u->out->count && u->scanned < u->unsettled; u->scanned++) {
        const struct item *item = &u->out->items[u->scanned];

        if (item->kind == ITEM_TEXT && !item->repeated)
            u->names[u->name_count++] = (uint32_t)u->scanned;
    }
}

static bool repeat_name(struct unpacker *u, uint64_t index)
{
    note_names(u);
    if (index >= u->name_count)
        return fail(u->error, "a reference points past the end of its table");

    size_t end = u->out->count;
    for (size_t i = u->names[index]; i < end; i++) {
        struct item label = u->out->items[i];

        if (label.kind != ITEM_TEXT)
            return true;
        label.repeated = true;
        if (!push(u, label))
            return false;
    }
    return fail(u->error, "a name refers to itself");
}

/* Packed CBOR is recursive by definition; unpack_item bounds the depth. */
/* NOLINTBEGIN(misc-no-recursion) */

static bool unpack_table_item(struct unpacker *u, uint64_t index)
{
    struct doc_reader r = u->input;

    if (index >= u->table_len)
        return fail(u->error, "an argument reference points past the end of its table");
    r.pos = u->table[index];
    return step(u) && unpack_item(u, &r);
}

static bool unpack_shared(struct unpacker *u, uint64_t index)
{
    return index < u->table_len ? unpack_table_item(u, index)
                                : repeat_name(u, index - u->table_len);
}

static bool unpack_members(struct unpacker *u, struct doc_reader *r, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!unpack_item(u, r))
            return false;
    return true;
}

static bool is_string(const struct unpacker *u, size_t from, size_t to)
{
    const struct item *items = u->out->items;

    return to - from == 1 && (items[from].kind == ITEM_BYTES || items[from].kind == ITEM_TEXT);
}

static bool is_array(const struct unpacker *u, size_t from, size_t to)
{
    const struct item *items = u->out->items;

    return to - from >= 2 && items[from].kind == ITEM_ARRAY && items[to - 1].kind == ITEM_END;
}

/* The rump is at `at` and the argument follows. The result has the rump's type. */
static bool join_strings(struct unpacker *u, size_t at, bool inverted)
{
    struct item *rump = &u->out->items[at];
    struct item left = rump[inverted ? 0 : 1];
    struct item right = rump[inverted ? 1 : 0];

    if ((uint64_t)left.value + right.value > UNPACK_JOINED_MAX - u->joined_len)
        return fail(u->error, "it unpacks to more than %d bytes of strings", UNPACK_JOINED_MAX);
    if (!u->out->joined)
        u->out->joined = malloc(UNPACK_JOINED_MAX);
    if (!u->out->joined)
        return fail(u->error, "out of memory");

    uint8_t *bytes = u->out->joined + u->joined_len;
    memcpy(bytes, left.bytes, left.value);
    memcpy(bytes + left.value, right.bytes, right.value);
    *rump = (struct item){ bytes, left.value + right.value, rump->kind, false };
    u->joined_len += rump->value;
    u->out->count--;
    return true;
}

static bool join_arrays(struct unpacker *u, size_t rump, size_t argument, bool inverted)
{
    size_t seam = inverted ? argument : u->out->count - (argument - rump);

    if (!inverted) {
        for (size_t i = rump; i < argument; i++)
            if (!push(u, u->out->items[i]))
                return false;
        drop(u, rump, argument - rump);
    }
    drop(u, seam - 1, 2);
    return true;
}

/* Concatenates an argument with the rump, which is all the items from `rump` on. */
static bool apply_argument(struct unpacker *u, size_t rump, uint64_t index, bool inverted)
{
    size_t argument = u->out->count;

    if (!unpack_table_item(u, index))
        return false;
    if (is_string(u, rump, argument) && is_string(u, argument, u->out->count))
        return join_strings(u, rump, inverted);
    if (is_array(u, rump, argument) && is_array(u, argument, u->out->count))
        return join_arrays(u, rump, argument, inverted);
    return fail(u->error, "an argument reference joins neither two strings nor two arrays");
}

static bool is_integer(struct item item)
{
    return item.kind == ITEM_UINT || item.kind == ITEM_NEGATIVE;
}

/* The content of tag 6, from `at` on, is N for a shared item or [N, rump] for an argument. */
static bool apply_reference(struct unpacker *u, size_t at)
{
    size_t count = u->out->count - at;

    if (count == 1 && is_integer(u->out->items[at])) {
        struct item n = u->out->items[--u->out->count];
        return unpack_shared(u, ITEM_SIMPLE_COUNT + 2 * (uint64_t)n.value +
                                    (n.kind == ITEM_NEGATIVE ? 1 : 0));
    }
    if (count > 3 && is_array(u, at, at + count) && is_integer(u->out->items[at + 1])) {
        struct item n = u->out->items[at + 1];
        u->out->count--;
        drop(u, at, 2);
        return apply_argument(u, at, ARGUMENT_TAG_COUNT + (uint64_t)n.value,
                              n.kind == ITEM_NEGATIVE);
    }
    return fail(u->error, "tag 6 holds no reference");
}

static bool unpack_reference(struct unpacker *u, struct doc_reader *r, uint32_t tag)
{
    size_t at = u->out->count;
    size_t outer = u->unsettled;

    if (at < outer)
        u->unsettled = at;
    bool ok = step(u) && unpack_item(u, r);
    if (ok && tag == ITEM_TAG_REFERENCE)
        ok = apply_reference(u, at);
    else if (ok)
        ok = apply_argument(u, at, (tag - TAG_STRAIGHT) % ARGUMENT_TAG_COUNT, tag >= TAG_INVERTED);
    u->unsettled = outer;
    return ok;
}

static bool unpack_tag(struct unpacker *u, struct doc_reader *r, struct item tag)
{
    if (tag.value == ITEM_TAG_OPT)
        return push(u, tag) && unpack_item(u, r);
    if (tag.value == ITEM_TAG_REFERENCE ||
        (tag.value >= TAG_STRAIGHT && tag.value < TAG_INVERTED + ARGUMENT_TAG_COUNT))
        return unpack_reference(u, r, tag.value);
    if (tag.value != TAG_SPLICE)
        return fail(u->error, "tag %u is not supported here", (unsigned)tag.value);

    struct item array = item_read(r);
    if (array.kind != ITEM_ARRAY)
        return fail(u->error, "a splice holds no array");
    return step(u) && unpack_members(u, r, array.value);
}

static bool unpack_by_kind(struct unpacker *u, struct doc_reader *r)
{
    size_t pos = r->pos;
    struct item item = item_read(r);

    switch (item.kind) {
    case ITEM_INVALID:
        return fail(u->error, "the item at byte %zu is cut short or not allowed", pos);
    case ITEM_ARRAY:
        return push(u, item) && unpack_members(u, r, item.value) &&
               push(u, (struct item){ .kind = ITEM_END });
    case ITEM_TAG:
        return unpack_tag(u, r, item);
    case ITEM_SIMPLE:
        return unpack_shared(u, item.value);
    default:
        return push(u, item);
    }
}

static bool unpack_item(struct unpacker *u, struct doc_reader *r)
{
    if (u->depth == UNPACK_DEPTH_MAX)
        return fail(u->error, "items or references nest more than %d deep", UNPACK_DEPTH_MAX);
    u->depth++;
    bool ok = unpack_by_kind(u, r);
    u->depth--;
    return ok;
}

/* NOLINTEND(misc-no-recursion) */

/* The media type implies the two tags that set up tables, but a sender may write them. */
static void skip_tag(struct doc_reader *r, uint32_t tag)
{
    struct doc_reader ahead = *r;
    struct item item = item_read(&ahead);

    if (item.kind == ITEM_TAG && item.value == tag)
        *r = ahead;
}

static bool read_table(struct unpacker *u, struct doc_reader *r)
{
    skip_tag(r, TAG_TABLE);
    struct item pair = item_read(r);
    struct item table = item_read(r);

    if (pair.kind != ITEM_ARRAY || pair.value != 2 || table.kind != ITEM_ARRAY ||
        table.value > r->len - r->pos || table.value > UNPACK_ITEMS_MAX)
        return fail(u->error, "packed=1 needs a table and a message");
    u->table = calloc(table.value + 1, sizeof *u->table);
    if (!u->table)
        return fail(u->error, "out of memory");
    while (u->table_len < table.value) {
        u->table[u->table_len++] = r->pos;
        if (!item_skip(r))
            return fail(u->error, "an item of the table is cut short or not allowed");
    }
    return true;
}

static bool unpack_message(struct unpacker *u, bool packed)
{
    struct doc_reader r = u->input;

    if (packed && !read_table(u, &r))
        return false;
    skip_tag(&r, TAG_NAMES);
    return unpack_item(u, &r) && (r.pos == r.len || fail(u->error, "bytes follow the message"));
}

bool unpack(const uint8_t *cbor, size_t len, bool packed, struct unpacked *out, struct error *error)
{
    struct unpacker u = {
        .input = { cbor, len, 0, false }, .out = out, .error = error, .unsettled = SIZE_MAX
    };

    *out = (struct unpacked){ 0 };
    bool ok = unpack_message(&u, packed);
    free(u.table);
    free(u.names);
    return ok;
}

void unpacked_fini(struct unpacked *unpacked)
{
    free(unpacked->items);
    free(unpacked->joined);
}
