/*
 * The shared table: host records that one daemon writes and any process reads, without locks.
 *
 * An index points into a ring of entries. A key made from the salt and the request chooses the
 * bucket, masks the entry and gives its check value. So a reader can test a guess but cannot list
 * names, and whatever is half written, overwritten or under an old salt reads as absent. All is
 * 32-bit words, so that 32- and 64-bit programs agree. Another layout needs another file name.
 */
#ifndef DOC_HOST_TABLE_H
#define DOC_HOST_TABLE_H

#include <stdatomic.h>

#include "src/host/record.h"

#define DOC_HOST_TABLE_NAME "nss-cache"

enum {
    DOC_HOST_TABLE_SIZE = 1024 * 1024,
    DOC_HOST_TABLE_HEADER_SIZE = 64,
    DOC_HOST_TABLE_BUCKETS = 2048,
    DOC_HOST_TABLE_WAYS = 8,
    DOC_HOST_TABLE_RING_START =
        DOC_HOST_TABLE_HEADER_SIZE + 4 * DOC_HOST_TABLE_BUCKETS * DOC_HOST_TABLE_WAYS,
    DOC_HOST_TABLE_RING_WORDS = (DOC_HOST_TABLE_SIZE - DOC_HOST_TABLE_RING_START) / 4,
    DOC_HOST_TABLE_SALT_WORDS = 8,
    DOC_HOST_TABLE_RECORD_MAX = 1008,
};

struct doc_host_table {
    _Atomic uint32_t magic;
    /* The writer's thread ID, as a robust futex: the kernel clears it when the writer dies. */
    _Atomic uint32_t owner;
    _Atomic uint32_t wait_ms; /* how long an answer on the socket may take */
    /* Bytes of the file with storage behind them. To touch others on a full tmpfs is SIGBUS. */
    _Atomic uint32_t backed;
    _Atomic uint32_t salt[DOC_HOST_TABLE_SALT_WORDS];
    _Atomic uint32_t reserved[4];
    _Atomic uint32_t index[DOC_HOST_TABLE_BUCKETS][DOC_HOST_TABLE_WAYS];
    _Atomic uint32_t ring[DOC_HOST_TABLE_RING_WORDS];
};

/* Times are CLOCK_BOOTTIME, which counts time asleep. */
struct doc_host_entry {
    uint32_t len, lifetime_s;
    uint64_t since_ms;
    uint8_t record[DOC_HOST_TABLE_RECORD_MAX];
};

bool doc_host_table_is_live(const struct doc_host_table *table);
/* 0 if the table does not say. A void one still does, for a daemon that is about to start. */
uint32_t doc_host_table_wait_ms(const struct doc_host_table *table);
/* Safe on any content. The record is as it was stored: check it with doc_host_record_read. */
bool doc_host_table_get(const struct doc_host_table *table, const struct doc_host_request *request,
                        uint64_t now_ms, struct doc_host_entry *entry);

/* Set `table` and zero the rest. The caller backs the header, and keeps `backed` up to date. */
struct doc_host_table_writer {
    struct doc_host_table *table;
    uint32_t head; /* the next word of the ring */
};

/* Forgets every entry and makes the table live. The salt must be fresh random words. */
void doc_host_table_reset(struct doc_host_table_writer *writer, uint32_t owner, uint32_t wait_ms,
                          const uint32_t salt[DOC_HOST_TABLE_SALT_WORDS]);
void doc_host_table_void(struct doc_host_table *table);
/* How many bytes must be backed before the next put. */
size_t doc_host_table_needs(const struct doc_host_table_writer *writer);
/* When the bucket or the ring is full, the oldest entry makes room. */
void doc_host_table_put(struct doc_host_table_writer *writer,
                        const struct doc_host_request *request, const struct doc_host_entry *entry);

#endif
