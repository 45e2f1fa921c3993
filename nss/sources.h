/* Where the plugin gets a host record from. Nothing here keeps a descriptor open or prints. */
#ifndef NSS_SOURCES_H
#define NSS_SOURCES_H

#include "src/host/table.h"

/* A record on the heap; `bytes` is NULL for none. */
struct reply {
    uint8_t *bytes;
    size_t len;
};

/* Makes no system call. False if the table of that folder is not mapped, or has no such entry. */
bool shared_get(const char *folder, const struct doc_host_request *request, uint64_t now_ms,
                struct doc_host_entry *entry);
/* Maps the table unless a live one is mapped. Returns how long the daemon may take to answer. */
uint32_t shared_attach(const char *folder);

enum daemon_outcome { DAEMON_ANSWERED, DAEMON_ABSENT, DAEMON_FAILED };

/* The reply is as it came: check it with doc_host_record_read. */
enum daemon_outcome daemon_ask(const char *folder, const struct doc_host_request *request,
                               uint32_t wait_ms, struct reply *reply);

/* /etc/hosts and the built-in names. False for want of memory or descriptors. */
bool files_ask(const struct doc_host_request *request, struct reply *reply);

/*
 * glibc answers ERANGE by calling again with a larger buffer. The reply waits for that call, one a
 * thread, so that even an answer with TTL 0 is fetched only once. Both pass ownership on.
 */
void retry_keep(const struct doc_host_request *request, size_t buffer_len, struct reply reply);
struct reply retry_take(const struct doc_host_request *request, size_t buffer_len);

#endif
