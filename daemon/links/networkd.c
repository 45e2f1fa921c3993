#include "daemon/links/networkd.h"

#include <sys/inotify.h>
#include <unistd.h>

#include "daemon/base/text_file.h"

#define STATE_FOLDER "/run/systemd/netif"

static int on_event(sd_event_source *source, const struct inotify_event *event, void *user)
{
    struct networkd_watch *watch = user;

    (void)source;
    if (event->mask & (IN_DELETE_SELF | IN_IGNORED))
        networkd_watch_stop(watch);
    watch->changed(watch->user);
    return 0;
}

void networkd_watch_start(struct networkd_watch *watch)
{
    if (!watch->source && access(STATE_FOLDER "/links", F_OK) == 0)
        (void)sd_event_add_inotify(loop_get(), &watch->source, STATE_FOLDER "/links",
                                   IN_MOVED_TO | IN_DELETE | IN_DELETE_SELF, on_event, watch);
}

void networkd_watch_stop(struct networkd_watch *watch)
{
    watch->source = sd_event_source_disable_unref(watch->source);
}

static void read_state(struct announcement *announcement, const char *kind, unsigned ifindex)
{
    char path[64];
    struct text_file file;
    struct error absent;

    text_format(path, sizeof path, STATE_FOLDER "/%s/%u", kind, ifindex);
    if (!text_file_open(&file, path, &absent))
        return;
    announcement_read_networkd(announcement, (struct doc_text){ file.text, file.len });
    text_file_close(&file);
}

bool networkd_read(struct announcement *announcement, const struct netif *netif)
{
    struct error error;

    if (!announcement_init(announcement, netif->name, "networkd", &error))
        return false;
    read_state(announcement, "links", netif->index);

    /* Without UseDomains=, the lease's domains are in its own file only. Its servers are too, but
     * UseDNS= is on unless somebody has turned it off. */
    size_t server_count = announcement->server_count;

    if (server_count > 0 && announcement->domains.count == 0)
        read_state(announcement, "leases", netif->index);
    announcement->server_count = server_count;
    return server_count > 0 || announcement->domains.count > 0;
}
