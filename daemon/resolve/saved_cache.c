#include "daemon/resolve/saved_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/resolve/cache_file.h"
#include "daemon/resolve/state.h"
#include "daemon/system/files.h"

#define TEMPORARY SAVED_CACHE_NAME ".new"

/* Soon at first, for a device that is up for a minute; in the end 24 writes a day at most. */
enum { GAP_FIRST_MS = 15 * 1000, GAP_GROWTH = 4, GAP_MAX_MS = 3600 * 1000 };

static const char *path_of(const struct saved_cache *saved, char path[PATH_MAX])
{
    text_format(path, PATH_MAX, "%s/" SAVED_CACHE_NAME,
                resolver_settings(saved->resolver)->state.directory);
    return path;
}

/* As at a reload, answers go with a key or an authority that is replaced. */
static void identify(const struct server *server, uint8_t id[CACHE_FILE_ID_LEN])
{
    const struct upstream_config *config = server->upstream->config;
    const uint8_t trust[] = { server->is_protected, server->is_trusted };
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    uint8_t digest[EVP_MAX_MD_SIZE];

    if (hash && EVP_DigestInit(hash, EVP_sha256()) && EVP_DigestUpdate(hash, trust, sizeof trust) &&
        EVP_DigestUpdate(hash, config->uri.text, strlen(config->uri.text) + 1) &&
        EVP_DigestUpdate(hash, config->link, strlen(config->link)) &&
        EVP_DigestUpdate(hash, config->interface, strlen(config->interface)) &&
        security_hash_trust(&config->security, hash) && EVP_DigestFinal(hash, digest, NULL))
        memcpy(id, digest, CACHE_FILE_ID_LEN);
    else
        random_bytes(id, CACHE_FILE_ID_LEN);
    EVP_MD_CTX_free(hash);
}

static struct cache_file_context context_of(const struct routes *routes)
{
    struct cache_file_context now = { .uptime_ms = now_ms(),
                                      .date_s = (uint64_t)time(NULL),
                                      .server_count = (uint8_t)routes->count };
    sd_id128_t boot;

    if (sd_id128_get_boot(&boot) < 0)
        random_bytes(&boot, sizeof boot);
    memcpy(now.boot_id, boot.bytes, sizeof now.boot_id);
    for (size_t i = 0; i < routes->count; i++)
        identify(&routes->servers[i], now.server_ids[i]);
    return now;
}

static void restore_answer(void *user, struct saved_answer *answer)
{
    struct resolver *resolver = user;
    server_set servers = routes_find_for(resolver->routes, &answer->key.question).servers;
    const struct server *server = routes_pick(resolver->routes, servers & answer->servers);

    if (!server)
        return;
    answer->item.origin = server->index;
    cache_store(&resolver->cache, &answer->key, &answer->item, answer->stored_ms);
}

static bool load_from(struct resolver *resolver, int fd, struct error *error)
{
    struct cache_file_context now = context_of(resolver->routes);
    struct stat status;

    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > CACHE_FILE_MAX)
        return fail(error, "it is not a saved cache");
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail(error, "another user could have written it");

    uint8_t *bytes = malloc((size_t)status.st_size + 1);
    ssize_t len = bytes ? read(fd, bytes, (size_t)status.st_size) : -1;
    bool ok = len >= 0 ? cache_file_read(bytes, (size_t)len, &now, restore_answer, resolver, error)
                       : fail(error, "%s", strerror(errno));

    free(bytes);
    return ok;
}

static void load(struct saved_cache *saved)
{
    char path[PATH_MAX];
    struct error error;
    int fd = open(path_of(saved, path), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

    if (fd < 0 && errno == ENOENT)
        return;
    if (fd < 0 ? fail(&error, "%s", strerror(errno)) : load_from(saved->resolver, fd, &error))
        log_line(LOG_INFO, "restored %zu cached answers", saved->resolver->cache.entry_count);
    else
        log_line(LOG_WARNING, "going on without %s: %s", path, error.text);
    if (fd >= 0)
        close(fd);
}

/* A power cut leaves the old file or the new one. */
static bool replace_file(int folder, const uint8_t *bytes, size_t len)
{
    (void)unlinkat(folder, TEMPORARY, 0);

    int fd = openat(folder, TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    errno = ENOSPC; /* for a short write */

    bool ok = write(fd, bytes, len) == (ssize_t)len && fsync(fd) == 0 &&
              renameat(folder, TEMPORARY, folder, SAVED_CACHE_NAME) == 0 && fsync(folder) == 0;
    int cause = errno;

    close(fd);
    if (!ok)
        (void)unlinkat(folder, TEMPORARY, 0); /* the OSCORE state may need the room */
    errno = cause;
    return ok;
}

static void write_file(void *user)
{
    struct saved_cache *saved = user;
    const char *directory = saved->config->resolver.state.directory;
    int folder = folder_make(directory) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    saved->failure = folder >= 0 && replace_file(folder, saved->bytes, saved->len) ? 0 : errno;
    if (folder >= 0)
        close(folder);
}

static void on_written(void *user)
{
    struct saved_cache *saved = user;
    char path[PATH_MAX];

    free(saved->bytes);
    saved->bytes = NULL;
    config_unref(saved->config);
    counter_add(saved->failure ? COUNT_FAILED_CACHE_WRITES : COUNT_CACHE_WRITES, 1);
    if (saved->failure) {
        log_limited(LOG_WARNING, "cannot write %s: %s", path_of(saved, path),
                    strerror(saved->failure));
        saved_cache_note_answer(saved, true);
    }
    if (saved->must_erase)
        saved_cache_erase(saved);
}

static void start_writing(void *user)
{
    struct saved_cache *saved = user;

    if (saved->bytes) {
        timer_after(&saved->timer, GAP_FIRST_MS);
        return;
    }
    struct cache_file_context now = context_of(saved->resolver->routes);

    saved->has_changes = false;
    saved->gap_ms = MIN(GAP_GROWTH * saved->gap_ms, GAP_MAX_MS);
    saved->config = config_ref(saved->resolver->routes->config);
    saved->bytes = cache_file_write(&saved->resolver->cache, &now, &saved->len);
    saved->job = (struct job){ .work = write_file, .done = on_written, .user = saved };
    if (!saved->bytes || !job_start(&saved->job)) {
        saved->failure = errno;
        on_written(saved);
    }
}

void saved_cache_note_answer(struct saved_cache *saved, bool is_new)
{
    saved->has_changes = saved->is_on;
    if (saved->is_on && is_new && !timer_is_set(&saved->timer))
        timer_after(&saved->timer, saved->gap_ms);
}

static void remove_file(struct saved_cache *saved)
{
    char path[PATH_MAX];

    saved->must_erase = saved->bytes != NULL;
    if (unlink(path_of(saved, path)) != 0 && errno != ENOENT && saved->is_on)
        log_line(LOG_WARNING, "cannot remove %s: %s", path, strerror(errno));
}

/* The write that follows makes the removal outlast a power cut. */
void saved_cache_erase(struct saved_cache *saved)
{
    if (saved->is_on || saved->must_erase)
        remove_file(saved);
    if (saved->is_on)
        timer_after(&saved->timer, 0);
}

void saved_cache_reconfigure(struct saved_cache *saved)
{
    if (!saved->resolver || saved->is_on == resolver_settings(saved->resolver)->save_cache)
        return;
    saved->is_on = !saved->is_on;
    saved_cache_note_answer(saved, true);
    if (!saved->is_on) {
        timer_stop(&saved->timer);
        remove_file(saved);
    }
}

bool saved_cache_start(struct saved_cache *saved, struct resolver *resolver)
{
    if (!timer_init(&saved->timer, start_writing, saved))
        return false;
    saved->resolver = resolver;
    saved->is_on = resolver_settings(resolver)->save_cache;
    saved->gap_ms = GAP_FIRST_MS;
    if (saved->is_on)
        load(saved);
    else
        remove_file(saved);
    return true;
}

void saved_cache_fini(struct saved_cache *saved)
{
    if (saved->bytes)
        job_wait(&saved->job);
    if (saved->has_changes)
        start_writing(saved);
    if (saved->bytes)
        job_wait(&saved->job);
    timer_fini(&saved->timer);
}
