#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "docctl/keygen.h"
#include "docctl/new_files.h"
#include "docctl/setup.h"
#include "docctl/verbs.h"

enum { SECRET_LEN = 16 };

static void append(struct key_text *file, const char *text)
{
    size_t len = strlen(file->text);

    text_format(file->text + len, sizeof file->text - len, "%s", text);
}

/* Each byte has `prefix` before it. */
static void append_hex(struct key_text *file, const char *prefix, const uint8_t *bytes, size_t len)
{
    char digits[8];

    for (size_t i = 0; i < len; i++) {
        text_format(digits, sizeof digits, "%s%02x", prefix, bytes[i]);
        append(file, digits);
    }
}

void keygen_begin_header(struct pair *pair, const char *setting, const char *type)
{
    char identifier[KEY_NAME_MAX + 2];

    text_format(identifier, sizeof identifier, "%s%s", isalpha((uint8_t)*pair->name) ? "" : "k",
                pair->name);
    for (char *c = identifier; *c; c++)
        if (!isalnum((uint8_t)*c))
            *c = '_';
    text_format(pair->files[DEVICE].text, sizeof pair->files[DEVICE].text,
                "/* A secret %s key, for one device only. */\n"
                "#include <doc/doc.h>\n\n"
                "static const struct %s %s_key = {\n",
                setting, type, identifier);
}

void keygen_add_member(struct pair *pair, const char *member, const uint8_t *bytes, size_t len)
{
    char text[64];

    text_format(text, sizeof text, "    .%s = { \"", member);
    append(&pair->files[DEVICE], text);
    append_hex(&pair->files[DEVICE], "\\x", bytes, len);
    text_format(text, sizeof text, "\", %zu },\n", len);
    append(&pair->files[DEVICE], text);
}

void keygen_end_header(struct pair *pair)
{
    append(&pair->files[DEVICE], "};\n");
}

static void write_oscore_end(struct key_text *file, const uint8_t *secret, const uint8_t *id,
                             bool is_device)
{
    append(file, "master_secret,hex,\"");
    append_hex(file, "", secret, SECRET_LEN);
    append(file, "\"\nsender_id,hex,\"");
    append_hex(file, "", id, is_device ? KEY_ID_LEN : 0);
    append(file, "\"\nrecipient_id,hex,\"");
    append_hex(file, "", id, is_device ? 0 : KEY_ID_LEN);
    append(file, "\"\n");
}

/* Only the device's ID travels. */
static bool keygen_oscore(struct pair *pair, struct error *error)
{
    uint8_t secret[SECRET_LEN];

    (void)error;
    random_bytes(secret, sizeof secret);
    write_oscore_end(&pair->files[GATEWAY], secret, pair->id, false);
    if (pair->as_header) {
        keygen_begin_header(pair, "OSCORE", "doc_key");
        keygen_add_member(pair, "master_secret", secret, sizeof secret);
        keygen_add_member(pair, "sender_id", pair->id, sizeof pair->id);
        keygen_add_member(pair, "recipient_id", NULL, 0);
        keygen_end_header(pair);
    } else {
        write_oscore_end(&pair->files[DEVICE], secret, pair->id, true);
    }
    explicit_bzero(secret, sizeof secret);
    return true;
}

static bool keygen_psk(struct pair *pair, struct error *error)
{
    uint8_t secret[SECRET_LEN];

    (void)error;
    random_bytes(secret, sizeof secret);
    for (size_t i = DEVICE; i <= GATEWAY; i++) {
        text_format(pair->files[i].text, sizeof pair->files[i].text, "%s:", pair->name);
        append_hex(&pair->files[i], "", secret, sizeof secret);
        append(&pair->files[i], "\n");
    }
    explicit_bzero(secret, sizeof secret);
    return true;
}

static const struct keygen_kind kinds[] = {
    { "oscore", "OSCORE", "move it to one device", keygen_oscore, true, false },
    { "psk", "PSK", "move it to one device", keygen_psk, false, false },
    { "edhoc", "EDHOC", "move it to one device", keygen_edhoc, true, true },
    { "group", "Group", "copy it to each member", keygen_group, false, true },
};

const struct keygen_kind *keygen_find_kind(const char *name)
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

bool keygen_check_name(const char *name, struct error *error)
{
    return is_key_name(name) ||
           fail(error,
                "\"%.80s\": a key's name has up to %d letters, digits and ._-@: and starts with a "
                "letter or a digit",
                name, KEY_NAME_MAX);
}

bool keygen_place(struct pair *pair, const char *stem, const char *kind, struct error *error)
{
    const char *slash = strrchr(stem, '/');

    pair->name = slash ? slash + 1 : stem;
    if (!keygen_check_name(pair->name, error))
        return false;
    if (strlen(stem) > PATH_MAX / 2)
        return fail(error, "the path is too long");
    text_format(pair->folder, sizeof pair->folder, "%.*s.", (int)(pair->name - stem), stem);
    if (pair->name > stem + 1)
        pair->folder[pair->name - stem - 1] = '\0';
    text_format(pair->files[DEVICE].path, PATH_MAX, "%s.device.%s", stem,
                pair->as_header ? "h" : kind);
    text_format(pair->files[GATEWAY].path, PATH_MAX, "%s.gateway.%s", stem, kind);
    return true;
}

static void print_advice(const struct pair *pair, const struct keygen_kind *kind)
{
    if (pair->adopted[0])
        printf("Used the gateway key of %s.\n", pair->adopted);
    if (pair->as_header)
        printf("Wrote %s: include it in the firmware of one device.\n", pair->files[DEVICE].path);
    else
        printf("Wrote %s: %s, and name it in %s= under [Upstream].\n", pair->files[DEVICE].path,
               kind->destination, kind->setting);
    if (pair->files[GATEWAY].text[0])
        printf("Wrote %s: move it to the gateway, and name it or its folder in %s= under "
               "[Listen].\n",
               pair->files[GATEWAY].path, kind->setting);
    if (pair->files[GATEWAY_OWN].text[0])
        printf("Wrote %s, the gateway's private key: move it to the same folder.\n",
               pair->files[GATEWAY_OWN].path);
}

/* What root puts into docd's folders is for docd to read, but for a device's key on its gateway. */
static bool write_files(const struct pair *pair, struct error *error)
{
    struct user reader;
    enum folder_use use = geteuid() == 0 ? setup_find_use(pair->folder, &reader) : FOLDER_UNRELATED;
    struct new_files files;
    bool ok = true;

    new_files_begin(&files);
    for (size_t i = 0; ok && i < PAIR_FILES; i++) {
        bool is_for_docd =
            i == DEVICE ? use == FOLDER_OF_DOCD && !pair->as_header : use != FOLDER_UNRELATED;

        if (pair->files[i].text[0])
            ok = new_files_add(&files, pair->files[i].path, pair->files[i].text,
                               access_for(is_for_docd ? &reader : NULL), error);
    }
    return new_files_end(&files, ok, error);
}

static enum exit_code make_pair(struct pair *pair, const struct keygen_kind *kind, const char *stem)
{
    struct error error;

    random_bytes(pair->id, sizeof pair->id);
    if (!keygen_place(pair, stem, kind->name, &error) || !kind->write(pair, &error) ||
        !write_files(pair, &error))
        return complain(EXIT_USAGE, "%s", error.text);
    print_advice(pair, kind);
    return EXIT_OK;
}

static enum exit_code run(const struct command *command)
{
    const struct keygen_kind *kind = keygen_find_kind(command->words[0]);
    struct pair pair = { .as_header = command_flag(command, "--c-header"),
                         .gateway = command_flag(command, "--gateway") };

    if (!kind)
        return complain(EXIT_USAGE, "unknown kind of key \"%s\"; give oscore, psk, edhoc or group",
                        command->words[0]);
    if (pair.as_header && !kind->has_header)
        return complain(EXIT_USAGE, "--c-header is for OSCORE and EDHOC keys");
    if (pair.gateway && !kind->joins_gateway)
        return complain(EXIT_USAGE, "--gateway is for EDHOC and group keys");
    enum exit_code code = make_pair(&pair, kind, command->words[1]);
    explicit_bzero(&pair, sizeof pair);
    return code;
}

const struct verb verb_keygen = {
    .name = "keygen",
    .arguments = " KIND NAME",
    .summary = "Make a key for one device and its gateway",
    .help = "Writes NAME.device.KIND and NAME.gateway.KIND, and never overwrites a file. NAME\n"
            "may start with a folder. On a gateway, \"docctl device add\" does more for you.\n\n"
            "  oscore   For coap://. The fewest bytes, and no handshake. Needs a disk.\n"
            "  psk      For coaps://. Works on a read-only device.\n"
            "  edhoc    For coap://. Forward secrecy; needs neither a disk nor a clock. Keys\n"
            "           made in one folder are for one gateway.\n"
            "  group    For coap://. One key for many devices, whose answers a proxy can cache.\n\n"
            "  docctl keygen oscore sensor\n"
            "  docctl keygen edhoc lamp --gateway /etc/docd/devices\n",
    .words_min = 2,
    .words_max = 2,
    .flag_groups = FLAGS_KEYGEN,
    .run = run,
};
