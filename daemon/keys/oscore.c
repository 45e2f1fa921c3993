/* OSCORE keys in libcoap's format, coap-oscore-conf(5): keyword,encoding,value. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/spelling.h"
#include "daemon/keys/key_file.h"
#include "daemon/keys/keys.h"

enum { SECRET_MAX = 256 };
enum { MASTER_SECRET, MASTER_SALT, SENDER_ID, ID_CONTEXT, RECIPIENT_ID, BYTE_STRINGS };

static const struct keyword {
    const char *name;
    size_t cap;               /* of a byte string */
    const char *encoding;     /* of any other value */
    const char *only;         /* the one value that is supported, if there is a choice */
    const char *only_as_text; /* its name */
} keywords[] = {
    [MASTER_SECRET] = { "master_secret", .cap = SECRET_MAX },
    [MASTER_SALT] = { "master_salt", .cap = SECRET_MAX },
    [SENDER_ID] = { "sender_id", .cap = DOC_OSCORE_ID_MAX },
    [ID_CONTEXT] = { "id_context", .cap = DOC_OSCORE_ID_CONTEXT_MAX },
    [RECIPIENT_ID] = { "recipient_id", .cap = DOC_OSCORE_ID_MAX },
    { "aead_alg", .encoding = "integer", .only = "10", .only_as_text = "AES-CCM-16-64-128" },
    { "hkdf_alg", .encoding = "integer", .only = "-10", .only_as_text = "direct+HKDF-SHA-256" },
    { "rfc8613_b_2", .encoding = "bool", .only = "false" },
    { "break_sender_key", .encoding = "bool", .only = "false" },
    { "break_recipient_key", .encoding = "bool", .only = "false" },
    /* These tune libcoap alone. */
    { "rfc8613_b_1_2", .encoding = "bool" },
    { "replay_window", .encoding = "integer" },
    { "ssn_freq", .encoding = "integer" },
};

struct byte_string {
    bool given;
    size_t len;
    uint8_t bytes[SECRET_MAX];
};

/* The line may be a bare secret, so the error never quotes it. */
static const struct keyword *find_keyword(const char *name, struct error *error)
{
    struct spelling spelling = { .typed = name };

    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcasecmp(name, keywords[i].name) == 0)
            return &keywords[i];
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        spelling_offer(&spelling, keywords[i].name);
    if (spelling.best)
        fail(error, "unknown keyword; did you mean %s?", spelling.best);
    else
        fail(error, "unknown keyword; expected one such as master_secret or sender_id");
    return NULL;
}

static bool parse_bytes(struct byte_string *out, size_t cap, const char *encoding,
                        const char *value, struct error *error)
{
    out->given = true;
    if (strcasecmp(encoding, "hex") == 0)
        return key_from_hex(value, out->bytes, cap, &out->len, error);
    if (strcasecmp(encoding, "ascii") != 0)
        return fail(error, "the encoding must be hex or ascii");
    out->len = strlen(value);
    if (out->len > cap)
        return fail(error, "the value is longer than %zu bytes", cap);
    for (size_t i = 0; i < out->len; i++) {
        /* Curly quotes or another character set would silently make another key. */
        if (value[i] == '"' || (uint8_t)value[i] > '~')
            return fail(error, "the value has a stray quote or is not ASCII; write it in hex");
        out->bytes[i] = (uint8_t)value[i];
    }
    return true;
}

static bool check_option(const struct keyword *keyword, const char *encoding, const char *value,
                         struct error *error)
{
    bool as_text = keyword->only_as_text && strcasecmp(encoding, "text") == 0;
    const char *only = as_text ? keyword->only_as_text : keyword->only;

    if (!as_text && strcasecmp(encoding, keyword->encoding) != 0)
        return fail(error, "the encoding must be %s", keyword->encoding);
    if (!only || strcasecmp(value, only) == 0)
        return true;
    if (keyword->only_as_text)
        return fail(error, "only %s (%s) is supported", keyword->only_as_text, keyword->only);
    return fail(error, "only %s is supported", only);
}

/* A server's file may have several recipients. Each becomes a key, derived at the file's end. */
static bool add_recipient(struct oscore_keys *keys, const struct byte_string *id,
                          struct error *error)
{
    struct oscore_key *key = key_set_add(&keys->set, error);

    if (key)
        key->context.recipient_id = key_id(id->bytes, id->len);
    return key != NULL;
}

static bool parse_line(struct oscore_keys *keys, struct byte_string *strings, char *line,
                       struct error *error)
{
    char *name = strsep(&line, ","), *encoding = strsep(&line, ",");

    if (!line)
        return fail(error, "expected keyword,encoding,value, as in sender_id,hex,\"01\"");
    const struct keyword *keyword = find_keyword(text_bare_value(name), error);
    if (!keyword)
        return false;
    size_t index = (size_t)(keyword - keywords);
    const char *value = text_bare_value(line);
    encoding = text_bare_value(encoding);

    if (index >= BYTE_STRINGS)
        return check_option(keyword, encoding, value, error) ||
               fail_within(error, "%s", keyword->name);
    if (strings[index].given && index != RECIPIENT_ID)
        return fail(error, "%s is given twice; each key needs a file of its own", keyword->name);
    if (!parse_bytes(&strings[index], keyword->cap, encoding, value, error))
        return fail_within(error, "%s", keyword->name);
    if (index == MASTER_SECRET && strings[index].len == 0)
        return fail(error, "master_secret is empty");
    return index != RECIPIENT_ID || add_recipient(keys, &strings[index], error);
}

static bool derive(struct oscore_key *key, const struct byte_string *strings, const char *path,
                   struct error *error)
{
    const struct doc_oscore_params params = {
        .master_secret = strings[MASTER_SECRET].bytes,
        .master_secret_len = strings[MASTER_SECRET].len,
        .master_salt = strings[MASTER_SALT].bytes,
        .master_salt_len = strings[MASTER_SALT].len,
        .sender_id = key_id(strings[SENDER_ID].bytes, strings[SENDER_ID].len),
        .recipient_id = key->context.recipient_id,
        .id_context = strings[ID_CONTEXT].given ? strings[ID_CONTEXT].bytes : NULL,
        .id_context_len = strings[ID_CONTEXT].len,
    };
    enum doc_status status = doc_oscore_derive(&key->context, &params);

    if (status == DOC_INVALID)
        return fail(error, "%s: sender_id and recipient_id must differ", path);
    if (status != DOC_OK)
        return fail(error, "%s: OpenSSL could not derive the keys", path);
    key->flags.is_short = strings[MASTER_SECRET].len < KEY_SECRET_LEN_ADVISED;
    key->path = strdup(path);
    return key->path || fail(error, "out of memory");
}

static bool read_strings(struct oscore_keys *keys, struct byte_string *strings,
                         struct text_file *file, struct error *error)
{
    static const size_t required[] = { MASTER_SECRET, SENDER_ID, RECIPIENT_ID };

    for (char *line; (line = key_file_next(file));)
        if (!parse_line(keys, strings, line, error))
            return text_file_blame(file, error);
    for (size_t i = 0; i < COUNT_OF(required); i++)
        if (!strings[required[i]].given)
            return fail(error, "%s: %s is missing", file->path, keywords[required[i]].name);
    return true;
}

static bool read_file(struct key_set *set, struct text_file *file, struct error *error)
{
    struct oscore_keys *keys = CONTAINER_OF(set, struct oscore_keys, set);
    struct byte_string strings[BYTE_STRINGS] = { 0 };
    size_t first = keys->count;
    bool ok = read_strings(keys, strings, file, error);

    for (size_t i = first; ok && i < keys->count; i++) {
        keys->items[i].for_upstream = keys->for_upstream;
        keys->items[i].is_volatile = keys->is_file_volatile;
        ok = derive(&keys->items[i], strings, file->path, error);
    }
    explicit_bzero(strings, sizeof strings);
    return ok;
}

static bool recognise(char *line)
{
    struct error error;
    char *name = strsep(&line, ",");

    return line && find_keyword(text_bare_value(name), &error);
}

static int by_id(const void *left, const void *right)
{
    const struct doc_oscore_context *a = &((const struct oscore_key *)left)->context;
    const struct doc_oscore_context *b = &((const struct oscore_key *)right)->context;
    int order = key_compare(a->recipient_id.bytes, a->recipient_id.len, b->recipient_id.bytes,
                            b->recipient_id.len);

    if (order)
        return order;
    return key_compare(a->id_context, a->id_context_len, b->id_context, b->id_context_len);
}

static bool is_same(const void *left, const void *right)
{
    const struct oscore_key *a = left, *b = right;

    return memcmp(a->context.recipient_key, b->context.recipient_key, DOC_AEAD_KEY_LEN) == 0;
}

bool oscore_keys_load(struct oscore_keys *keys, const char *path, struct error *error)
{
    static const struct key_kind kind = {
        .name = "OSCORE",
        .suffix = ".oscore",
        .id_name = "recipient_id",
        .size = sizeof(struct oscore_key),
        .path_offset = offsetof(struct oscore_key, path),
        .flags_offset = offsetof(struct oscore_key, flags),
        .recognise = recognise,
        .read = read_file,
        .compare = by_id,
        .is_same = is_same,
    };

    return key_set_load(&keys->set, &kind, path, error);
}

void oscore_keys_fini(struct oscore_keys *keys)
{
    key_set_fini(&keys->set);
}
