#include "daemon/resolve/local_hosts.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"

enum { REPORTS_MAX = 10, QUOTE_MAX = 80, TEXT_PER_BUCKET = 128 };

/* Block lists have a million names, and are held twice while they are read again. */
struct key {
    uint32_t hash, line_pos;
};

struct hosts {
    char *storage;
    struct doc_text text;
    struct key *keys; /* bucket after bucket, each in the file's order */
    size_t key_count, bucket_count;
    uint32_t bucket_ends[];
};

/* The file is scanned twice: to count and report, and then, with room for the keys, to fill it. */
struct scan {
    struct hosts *hosts;
    const char *path;
    size_t line_number, mistakes;
    struct doc_hosts_line previous;
};

static uint32_t hash_name(struct doc_text name)
{
    char lower[DOC_HOST_NAME_MAX];

    for (size_t i = 0; i < name.len; i++)
        lower[i] = doc_text_lower(name.at[i]);
    return (uint32_t)hash_bytes(lower, name.len);
}

static void report(struct scan *scan, struct doc_text word, const char *mistake)
{
    char quote[QUOTE_MAX];

    if (scan->hosts->keys || ++scan->mistakes > REPORTS_MAX)
        return;
    text_escape(quote, sizeof quote, word.at, word.len);
    log_line(LOG_WARNING, "%s:%zu: \"%s\" %s", scan->path, scan->line_number, quote, mistake);
}

static void add_key(struct hosts *hosts, uint32_t hash, struct doc_text line)
{
    uint32_t place = hosts->bucket_ends[hash % hosts->bucket_count]++;

    if (hosts->keys)
        hosts->keys[place] = (struct key){ hash, (uint32_t)(line.at - hosts->text.at) };
    hosts->key_count++;
}

/* Only an address's first line answers for it, and a block list repeats one address throughout. */
static void add_address(struct scan *scan, const struct doc_hosts_line *line, struct doc_text text)
{
    if (line->address_len != scan->previous.address_len ||
        memcmp(line->address, scan->previous.address, line->address_len) != 0)
        add_key(scan->hosts, (uint32_t)hash_bytes(line->address, line->address_len), text);
    scan->previous = *line;
}

static void scan_line(struct scan *scan, struct doc_text text)
{
    struct doc_text rest = text;
    struct doc_text first;
    struct doc_text name;
    struct doc_hosts_line line;
    size_t keys_before = scan->hosts->key_count;

    if (!doc_text_next_word(&rest, &first))
        return;
    if (!doc_hosts_line_read(&line, text)) {
        report(scan, first, "is not an IP address; skipping the line");
        return;
    }
    if (!doc_text_next_word(&rest, &name))
        report(scan, first, "has no name after it; skipping the line");
    while (doc_hosts_next_name(&line.names, &name)) {
        if (doc_host_name_is_valid(name))
            add_key(scan->hosts, hash_name(name), text);
        else
            report(scan, name, "is not a host name; skipping it");
    }
    if (scan->hosts->key_count > keys_before)
        add_address(scan, &line, text);
}

static void scan_file(struct hosts *hosts, const char *path)
{
    struct scan scan = { .hosts = hosts, .path = path };
    struct doc_text rest = hosts->text;
    struct doc_text line;

    hosts->key_count = 0;
    while (doc_text_next_line(&rest, &line)) {
        scan.line_number++;
        scan_line(&scan, line);
    }
    if (scan.mistakes > REPORTS_MAX)
        log_line(LOG_WARNING, "%s: %zu more mistakes", path, scan.mistakes - REPORTS_MAX);
}

static bool build_index(struct hosts *hosts, const char *path)
{
    scan_file(hosts, path);
    if (hosts->key_count == 0)
        return true;
    hosts->keys = calloc(hosts->key_count, sizeof *hosts->keys);
    if (!hosts->keys)
        return false;

    /* Each bucket's count becomes its start, which the second scan moves on to its end. */
    uint32_t start = 0;

    for (size_t i = 0; i < hosts->bucket_count; i++) {
        uint32_t count = hosts->bucket_ends[i];

        hosts->bucket_ends[i] = start;
        start += count;
    }
    scan_file(hosts, path);
    return true;
}

struct hosts *hosts_new(const char *path, char *text, size_t len)
{
    size_t bucket_count = len / TEXT_PER_BUCKET + 1;
    struct hosts *hosts = calloc(1, sizeof *hosts + bucket_count * sizeof hosts->bucket_ends[0]);

    if (!hosts) {
        free(text);
        return NULL;
    }
    /* The first call draws the hash's key, and is made by the first read, on the loop. */
    hash_bytes("", 0);
    hosts->bucket_count = bucket_count;
    hosts->storage = text;
    hosts->text = doc_text_clean(text, len);
    if (build_index(hosts, path))
        return hosts;
    hosts_free(hosts);
    return NULL;
}

void hosts_free(struct hosts *hosts)
{
    if (!hosts)
        return;
    free(hosts->storage);
    free(hosts->keys);
    free(hosts);
}

void hosts_offer(const struct hosts *hosts, struct doc_host_local *local)
{
    struct doc_text asked = { (const char *)local->request->data, local->request->len };

    if (hosts->key_count == 0)
        return;
    if (local->request->kind == DOC_HOST_BY_NAME)
        asked = doc_host_name_without_root(asked);
    uint32_t hash = (uint32_t)hash_bytes(asked.at, asked.len);
    size_t bucket = hash % hosts->bucket_count;

    for (size_t i = bucket ? hosts->bucket_ends[bucket - 1] : 0; i < hosts->bucket_ends[bucket];
         i++) {
        const struct key *key = &hosts->keys[i];
        struct doc_text rest = { hosts->text.at + key->line_pos, hosts->text.len - key->line_pos };
        struct doc_text line;

        if (key->hash == hash && doc_text_next_line(&rest, &line) &&
            !doc_host_local_offer(local, line))
            return;
    }
}
