/*
 * The keys of one kind that a section names. In a listener's folder a bad file is named and
 * skipped, so that it stops no other device; anywhere else it is a mistake.
 */
#ifndef DOCD_KEYS_KEY_SET_H
#define DOCD_KEYS_KEY_SET_H

#include "daemon/base/text_file.h"

enum { KEYS_MAX = 1 << 20, KEY_FAULTS_KEPT = 16, KEY_SECRET_LEN_ADVISED = 16 };

/* What every key carries beside its path. */
struct key_flags {
    _Atomic bool is_revoked; /* see key_set_revoke_removed */
    bool is_skippable;       /* it is from a listener's folder */
    bool is_short;           /* its secret has fewer than KEY_SECRET_LEN_ADVISED bytes */
};

struct key_set;

struct key_kind {
    const char *name;       /* "OSCORE" */
    const char *suffix;     /* ".oscore" */
    const char *own_suffix; /* of the gateway's own key files, or NULL */
    const char *id_name;    /* what `compare` orders by; NULL if there is name_id */
    void (*name_id)(const void *key, char *out, size_t cap);
    size_t size, path_offset, flags_offset;
    /* Whether a line shows a file of any other name to be of this kind. */
    bool (*recognise)(char *line);
    /* Adds the file's keys with key_set_add. After a failure they are taken out again. */
    bool (*read)(struct key_set *set, struct text_file *file, struct error *error);
    int (*compare)(const void *a, const void *b);
    /* For two with the same ID. */
    bool (*is_same)(const void *a, const void *b);
    /* Frees what a key has beside its path. It may be NULL. */
    void (*fini)(void *key);
};

#define KEY_SET_MEMBERS(pointer)                                                                   \
    pointer items; /* sorted by ID; no two have the same */                                        \
    size_t count;                                                                                  \
    bool for_upstream;                                                                             \
    bool configured;   /* something was loaded, if only an empty folder */                         \
    bool is_rereading; /* set it to pass over every bad or missing file, in silence */             \
    bool keeps_twins;  /* set it to keep keys with the same ID, side by side */                    \
    bool skips_faults, is_file_volatile; /* of the file at hand */                                 \
    const struct key_kind *kind;         /* NULL until something is loaded */                      \
    char **sources;                      /* the files and folders that were named */               \
    size_t source_count;                                                                           \
    size_t fault_count; /* of files, or lines of PSKs, that were skipped */                        \
    char *faults[KEY_FAULTS_KEPT]

struct key_set {
    KEY_SET_MEMBERS(void *);
};

/* The first member of each kind's set: a struct key_set whose items have their type. */
#define KEY_SET_OF(pointer)                                                                        \
    union {                                                                                        \
        struct key_set set;                                                                        \
        struct {                                                                                   \
            KEY_SET_MEMBERS(pointer);                                                              \
        };                                                                                         \
    }

/*
 * Adds a file, or a folder of files, to a set that starts zeroed. In a folder it passes over the
 * other end's files: NAME.device.KIND, or NAME.gateway.KIND if for_upstream is set.
 */
bool key_set_load(struct key_set *set, const struct key_kind *kind, const char *path,
                  struct error *error);
/* Wipes the secrets. */
void key_set_fini(struct key_set *set);

/* The key with the ID of `wanted`, or NULL. A revoked one is not found. */
const void *key_set_find(const struct key_set *set, const void *wanted);
void *key_set_at(const struct key_set *set, size_t index);
const char *key_set_path(const struct key_set *set, size_t index);
struct key_flags *key_set_flags(const struct key_set *set, size_t index);

/*
 * For a set that stays in use because a reload failed: marks the keys that their files no longer
 * hold, and returns how many are marked. `fresh` is a zeroed set of that kind, for the caller to
 * end. It reads every file, so it belongs on a thread.
 */
size_t key_set_revoke_removed(const struct key_set *set, struct key_set *fresh);
/* Fails if a key's file is there but cannot be read, which a new reading would take for removal. */
bool key_set_check_readable(const struct key_set *set, struct error *error);

/* Whether errno says that memory or descriptors ran out, which is no fault of a file. */
bool errno_is_shortage(void);

/* For the kinds: */

/* A zeroed key at the end of the set, or NULL. */
void *key_set_add(struct key_set *set, struct error *error);
/* Takes out the keys from `count` on. */
void key_set_truncate(struct key_set *set, size_t count);
/* Notes and logs that something is skipped. False only when out of memory. */
bool key_set_skip(struct key_set *set, struct error *why);
/* Skips each key that `check` fails, or fails itself if that key may not be skipped. */
bool key_set_filter(struct key_set *set,
                    bool (*check)(const struct key_set *set, size_t index, struct error *error),
                    struct error *error);

#endif
