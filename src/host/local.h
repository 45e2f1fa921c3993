/*
 * Answers that need no DNS: hosts(5) lines, localhost and this machine's name. The daemon offers
 * the lines that its index names, and the plugin, when there is no daemon, all of them.
 */
#ifndef DOC_HOST_LOCAL_H
#define DOC_HOST_LOCAL_H

#include "src/host/record.h"

enum {
    DOC_HOSTS_FILE_MAX = 64 * 1024 * 1024,
    DOC_HOSTS_LINES_MAX = 256, /* that count for one name */
    DOC_HOSTS_NAMES_MAX = 64,  /* in one answer */
    DOC_HOSTS_RECORD_MAX = DOC_HOST_RECORD_HEADER_LEN + DOC_HOSTS_LINES_MAX * (1 + 16) +
                           DOC_HOSTS_NAMES_MAX * (DOC_HOST_NAME_MAX + 2),
};

struct doc_hosts_line {
    uint8_t address[16];
    size_t address_len;
    struct doc_text names; /* the rest of the line, not yet checked */
};

/* False if the first word is no address. */
bool doc_hosts_line_read(struct doc_hosts_line *line, struct doc_text text);
/* Takes the next word, without a last dot. The caller checks that it is a host name. */
bool doc_hosts_next_name(struct doc_text *names, struct doc_text *name);

/* Zero the counts. The record needs room for one name and address. */
struct doc_host_local {
    const struct doc_host_request *request;
    const char *own_name;
    bool for_device; /* never tie own_name to a loopback address */
    struct doc_writer record;
    size_t line_count, name_count; /* from the hosts file */
    bool for_dns;                  /* an IPv6 line never answers for IPv4 */
};

/* Whether it asks for "localhost" itself, which no file can change. */
bool doc_host_is_localhost(const struct doc_host_request *request);
/* Whether it asks for a name under localhost, or for a loopback address. */
bool doc_host_is_loopback(const struct doc_host_request *request);
bool doc_host_asks_for(const struct doc_host_request *request, const char *name);

/* Offer lines in the file's order. False once no further line can matter. */
bool doc_host_local_offer(struct doc_host_local *local, struct doc_text text);
/* True if the answer is local, and then `record` holds it. */
bool doc_host_local_finish(struct doc_host_local *local);

#endif
