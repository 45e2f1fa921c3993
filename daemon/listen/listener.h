/* A place where clients ask. Each protocol's struct starts with a struct listener. */
#ifndef DOCD_LISTENER_H
#define DOCD_LISTENER_H

#include "daemon/config/reload.h"
#include "daemon/listen/accounts.h"
#include "daemon/resolve/resolver.h"

struct listener;

struct listener_ops {
    /*
     * Moves to a new section with the same scheme and address, keeping sockets and open lookups,
     * and sessions whose keys are still valid. Changes nothing when it fails. NULL where holding
     * the new config is all there is to do.
     */
    bool (*reload)(struct listener *listener, const struct listen_config *config,
                   struct error *error);
    void (*free)(struct listener *listener);
};

struct listener {
    const struct listener_ops *ops;
    /* Set, and kept alive, by whoever made the listener. NULL for the built-in local sockets. */
    const struct listen_config *config;
    struct traffic traffic;
    uint64_t requests, refused;
    struct error last_error; /* why a client's key was last refused; empty if none has been */
    uint64_t last_error_ms;
};

/* The daemon as its listeners see it. It outlives them. */
struct service {
    struct resolver *resolver;
    struct links *links;
    uint64_t started_ms;
    /* As reloader_request. It may free listeners. */
    void (*reload)(struct service *service, struct reload_waiter *waiter);
    /* The configured listeners in order; NULL past the last. */
    const struct listener *(*get_listener)(const struct service *service, size_t index);
};

struct listener *dns_listener_new(struct service *service, const struct listen_config *config,
                                  struct error *error);
struct listener *doc_listener_new(struct service *service, const struct listen_config *config,
                                  struct error *error);
struct listener *dtls_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error);
struct listener *quic_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error);
struct listener *http_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error);
/* With a NULL config: RuntimeDirectory/io.docd. */
struct listener *varlink_listener_new(struct service *service, const struct listen_config *config,
                                      struct error *error);
/* RuntimeDirectory/nss, and the shared table beside it. */
struct listener *nss_listener_new(struct service *service, struct error *error);

#endif
