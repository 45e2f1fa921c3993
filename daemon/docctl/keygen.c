#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "daemon/docctl/new_files.h"
#include "daemon/docctl/verbs.h"

enum { SECRET_LEN = 16, DEVICE_ID_LEN = 4, KEY_NAME_MAX = 64, HEX_MAX = 4 * SECRET_LEN + 1 };

struct pair {
    const char *name; /* without its folder */
    uint8_t secret[SECRET_LEN];
    uint8_t device_id[DEVICE_ID_LEN];
    struct new_file files[2];
};

enum { DEVICE, GATEWAY };

static const char *hex(char out[HEX_MAX], const char *prefix, const uint8_t *bytes, size_t len)
{
    size_t step = strlen(prefix) + 2;

    for (size_t i = 0; i < len; i++)
        text_format(out + i * step, HEX_MAX - i * step, "%s%02x", prefix, bytes[i]);
    return out;
}

static void write_oscore_end(struct new_file *file, const char *secret, const char *sender,
                             const char *recipient)
{
    text_format(file->text, sizeof file->text,
                "master_secret,hex,\"%s\"\nsender_id,hex,\"%s\"\nrecipient_id,hex,\"%s\"\n", secret,
                sender, recipient);
}

/* Only the device's ID travels. It is random, so that a gateway can tell its devices apart. */
static void write_oscore(struct pair *pair)
{
    char secret[HEX_MAX];
    char id[HEX_MAX];

    hex(secret, "", pair->secret, SECRET_LEN);
    hex(id, "", pair->device_id, DEVICE_ID_LEN);
    write_oscore_end(&pair->files[DEVICE], secret, id, "");
    write_oscore_end(&pair->files[GATEWAY], secret, "", id);
}

static void write_oscore_header(struct pair *pair)
{
    char identifier[KEY_NAME_MAX + 2];
    char secret[HEX_MAX];
    char id[HEX_MAX];

    text_format(identifier, sizeof identifier, "%s%s", isalpha((uint8_t)*pair->name) ? "" : "k",
                pair->name);
    for (char *c = identifier; *c; c++)
        if (!isalnum((uint8_t)*c))
            *c = '_';
    text_format(pair->files[DEVICE].text, sizeof pair->files[DEVICE].text,
                "/* A secret OSCORE key, for one device only. */\n"
                "#include <doc/doc.h>\n\n"
                "static const struct doc_key %s_key = {\n"
                "    .master_secret = { \"%s\", %d },\n"
                "    .sender_id = { \"%s\", %d },\n"
                "    .recipient_id = { \"\", 0 },\n"
                "};\n",
                identifier, hex(secret, "\\x", pair->secret, SECRET_LEN), SECRET_LEN,
                hex(id, "\\x", pair->device_id, DEVICE_ID_LEN), DEVICE_ID_LEN);
}

static void write_psk(struct pair *pair)
{
    char secret[HEX_MAX];

    for (size_t i = 0; i < COUNT_OF(pair->files); i++)
        text_format(pair->files[i].text, sizeof pair->files[i].text, "%s:%s\n", pair->name,
                    hex(secret, "", pair->secret, SECRET_LEN));
}

static const struct kind {
    const char *name, *setting;
    void (*write)(struct pair *pair);
    void (*write_header)(struct pair *pair); /* replaces the device's text; or NULL */
} kinds[] = {
    { "oscore", "OSCORE", write_oscore, write_oscore_header },
    { "psk", "PSK", write_psk, NULL },
};

static const struct kind *find_kind(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasecmp(kinds[i].name, name) == 0)
            return &kinds[i];
    return NULL;
}

/* The name is also a PSK identity. One that starts with a dot would be a hidden file. */
static bool is_key_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((uint8_t)*c) && (c == name || !strchr("._-@:", *c)))
            return false;
    return *name && strlen(name) <= KEY_NAME_MAX;
}

static void print_advice(const struct pair *pair, const struct kind *kind, bool as_header)
{
    if (as_header)
        printf("Wrote %s: include it in the firmware of one device.\n", pair->files[DEVICE].path);
    else
        printf("Wrote %s: move it to one device, and name it in %s= under [Upstream].\n",
               pair->files[DEVICE].path, kind->setting);
    printf("Wrote %s: move it to the gateway, and name it or its folder in %s= under [Listen].\n",
           pair->files[GATEWAY].path, kind->setting);
}

static enum exit_code make_pair(struct pair *pair, const struct kind *kind, const char *stem,
                                bool as_header)
{
    char folder[PATH_MAX];
    struct error error;

    random_bytes(pair->secret, sizeof pair->secret);
    random_bytes(pair->device_id, sizeof pair->device_id);
    kind->write(pair);
    if (as_header)
        kind->write_header(pair);
    text_format(folder, sizeof folder, "%.*s.", (int)(pair->name - stem), stem);
    text_format(pair->files[DEVICE].path, PATH_MAX, "%s.device.%s", stem,
                as_header ? "h" : kind->name);
    text_format(pair->files[GATEWAY].path, PATH_MAX, "%s.gateway.%s", stem, kind->name);
    if (!new_files_create(pair->files, COUNT_OF(pair->files), folder, &error))
        return complain(EXIT_USAGE, "%s", error.text);
    print_advice(pair, kind, as_header);
    return EXIT_OK;
}

static enum exit_code run(const struct command *command)
{
    const struct kind *kind = find_kind(command->words[0]);
    const char *stem = command->words[1];
    const char *slash = strrchr(stem, '/');
    struct pair pair = { .name = slash ? slash + 1 : stem };
    bool as_header = command_flag(command, "--c-header");

    if (!kind)
        return complain(EXIT_USAGE, "unknown kind of key \"%s\"; give oscore or psk",
                        command->words[0]);
    if (as_header && !kind->write_header)
        return complain(EXIT_USAGE, "--c-header is for OSCORE keys");
    if (!is_key_name(pair.name) || strlen(stem) > PATH_MAX / 2)
        return complain(EXIT_USAGE,
                        "a key's name has up to %d letters, digits and ._-@: and "
                        "starts with a letter or a digit",
                        KEY_NAME_MAX);
    enum exit_code code = make_pair(&pair, kind, stem, as_header);
    explicit_bzero(&pair, sizeof pair);
    return code;
}

const struct verb verb_keygen = {
    .name = "keygen",
    .arguments = " oscore|psk NAME",
    .summary = "Make a key for one device and its gateway",
    .help = "Writes NAME.device.KIND and NAME.gateway.KIND, which only you can read, and never\n"
            "overwrites a file. NAME may start with a folder. Make a key for each device.\n\n"
            "  oscore   For coap://. The fewest bytes, and no handshake. Needs a disk.\n"
            "  psk      For coaps://. Works on a read-only device.\n\n"
            "  docctl keygen oscore sensor\n",
    .words_min = 2,
    .words_max = 2,
    .flag_groups = FLAGS_KEYGEN,
    .run = run,
};
