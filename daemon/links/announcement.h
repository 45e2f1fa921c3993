/* The DNS servers and domains that one program reports for one interface. None of it is trusted. */
#ifndef DOCD_LINKS_ANNOUNCEMENT_H
#define DOCD_LINKS_ANNOUNCEMENT_H

#include "daemon/config/config.h"
#include "daemon/text/json.h"
#include "src/host/text.h"

enum { ANNOUNCED_SERVERS_MAX = 16, ANNOUNCED_DOMAINS_MAX = 64, PROGRAM_MAX = 32 };

struct announcement {
    char interface[IF_NAMESIZE];
    char program[PROGRAM_MAX]; /* as in resolvconf's IFACE.PROGRAM; may be empty */
    unsigned ifindex;          /* 0 until the interface has been seen */
    unsigned metric;           /* the lowest is preferred */
    struct address servers[ANNOUNCED_SERVERS_MAX]; /* with ports, without scopes */
    size_t server_count;
    struct names domains;
    struct names search; /* those of them that are not for routing alone */
};

/* Starts an empty one. `program` may be NULL. After a failure it is safe to finish. */
bool announcement_init(struct announcement *announcement, const char *interface,
                       const char *program, struct error *error);
void announcement_fini(struct announcement *announcement);

/* An address, with or without a port. Any %zone or #name is dropped. */
bool announcement_add_server(struct announcement *announcement, const char *text,
                             struct error *error);
/* With a ~ in front, it is for routing alone, as in systemd-resolved. */
bool announcement_add_domain(struct announcement *announcement, const char *text,
                             struct error *error);

/* These read a file's text. What is wrong is skipped, and logged, so the rest of a lease serves. */
void announcement_read_resolv_conf(struct announcement *announcement, struct doc_text text);
void announcement_read_networkd(struct announcement *announcement, struct doc_text text);

/* As the parameters of io.docd.SetLink. The first starts the announcement, as above. */
bool announcement_from_json(struct announcement *announcement, json_object *object,
                            struct error *error);
json_object *announcement_to_json(const struct announcement *announcement);

/* Without the port if that is 53; returns out. */
const char *server_format(const struct address *server, char out[ADDRESS_TEXT_MAX]);

#endif
