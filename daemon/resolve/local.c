#include "daemon/resolve/local.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "daemon/resolve/local_file.h"
#include "daemon/resolve/local_hosts.h"

enum { RESOLV_CONF_MAX = 1024 * 1024 };

struct local_names {
    void (*changed)(void *user);
    void *user;

    struct local_file *hosts_file; /* NULL during the first read */
    struct hosts *hosts;           /* or NULL */

    struct local_file *resolv_conf; /* likewise */
    struct search search;

    struct utsname system;
    int hostname_fd;
    struct watch hostname;
};

static bool take_hosts(void *user, const char *path, char *text, size_t len)
{
    struct local_names *local = user;
    struct hosts *hosts = hosts_new(path, text, len);

    if (!hosts)
        return false;
    hosts_free(local->hosts);
    local->hosts = hosts;
    if (local->hosts_file)
        local->changed(local->user);
    return true;
}

static bool take_resolv_conf(void *user, const char *path, char *text, size_t len)
{
    struct local_names *local = user;
    struct search search;
    bool parsed = search_parse(&search, path, text, len);

    free(text);
    if (!parsed)
        return false;
    /* DHCP clients write the same list again with each lease. */
    bool same = search_equal(&search, &local->search);

    search_fini(&local->search);
    local->search = search;
    if (local->resolv_conf && !same)
        local->changed(local->user);
    return true;
}

static void on_hostname(void *user, uint32_t events)
{
    struct local_names *local = user;

    (void)events;
    if (uname(&local->system) == 0)
        local->changed(local->user);
}

/* Without /proc/sys, a new name is noticed at the next reload. */
static void follow_hostname(struct local_names *local)
{
    local->hostname_fd = open("/proc/sys/kernel/hostname", O_RDONLY | O_CLOEXEC);
    if (local->hostname_fd >= 0)
        watch_init(&local->hostname, local->hostname_fd, EPOLLPRI, on_hostname, local);
    uname(&local->system);
}

struct local_names *local_names_new(const char *hosts_file, void (*changed)(void *user), void *user,
                                    struct error *error)
{
    struct local_names *local = malloc(sizeof *local);

    if (!local) {
        fail(error, "out of memory");
        return NULL;
    }
    *local = (struct local_names){ .changed = changed, .user = user, .search.ndots = 1 };
    follow_hostname(local);
    if (!hosts_file)
        return local;

    local->hosts_file = local_file_new(hosts_file, DOC_HOSTS_FILE_MAX, take_hosts, local);
    if (local->hosts_file)
        return local;
    fail(error, "%s: out of memory or file descriptors", hosts_file);
    local_names_free(local);
    return NULL;
}

void local_names_free(struct local_names *local)
{
    if (!local)
        return;
    watch_fini(&local->hostname);
    if (local->hostname_fd >= 0)
        close(local->hostname_fd);
    local_file_free(local->hosts_file);
    local_file_free(local->resolv_conf);
    hosts_free(local->hosts);
    search_fini(&local->search);
    free(local);
}

bool local_names_get_search(struct local_names *local, const struct resolver_config *config,
                            struct search *search)
{
    bool needs_file = config->resolv_conf && !(config->has_search && config->has_ndots);

    if (needs_file && !local->resolv_conf) {
        local->resolv_conf =
            local_file_new(config->resolv_conf, RESOLV_CONF_MAX, take_resolv_conf, local);
        if (!local->resolv_conf)
            return false;
    }
    search->domains = config->has_search ? config->search : local->search.domains;
    search->ndots = config->has_ndots ? config->ndots : local->search.ndots;
    return true;
}

static bool find(const struct local_names *local, struct doc_host_local *answer,
                 struct doc_host_record *record, enum answer_source *source)
{
    answer->own_name = local->system.nodename;
    if (local->hosts)
        hosts_offer(local->hosts, answer);
    if (!doc_host_local_finish(answer))
        return false;
    *source = answer->line_count > 0 ? SOURCE_HOSTS : SOURCE_LOCAL;
    return doc_host_record_read(record, answer->request, answer->record.buf, answer->record.len);
}

bool local_names_find(const struct local_names *local, const struct doc_host_request *request,
                      uint8_t buf[DOC_HOSTS_RECORD_MAX], struct doc_host_record *record,
                      enum answer_source *source)
{
    struct doc_host_local answer = { .request = request, .record.cap = DOC_HOSTS_RECORD_MAX };

    answer.record.buf = buf;
    return find(local, &answer, record, source);
}

static bool make_request(struct doc_host_request *request, const uint8_t *name)
{
    char text[DOC_DNS_NAME_TEXT_MAX];
    uint8_t address[16];
    size_t address_len = doc_dns_name_to_address(address, name);

    if (address_len > 0) {
        doc_host_request_by_address(request, address, address_len);
        return true;
    }
    /* Escapes make a name no host name, and may make it too long; it is still under localhost. */
    doc_dns_name_to_text(text, name);
    if (strchr(text, '\\'))
        return doc_dns_name_is_under(name, (const uint8_t *)"\11localhost") &&
               doc_host_request_by_name(request, "localhost", 0);
    return doc_host_request_by_name(request, text, 0);
}

static void add_record(struct doc_dns_builder *answer, const struct doc_dns_question *question,
                       uint16_t type, const uint8_t *rdata, size_t rdata_len)
{
    struct doc_dns_new_record record = {
        .name = question->name,
        .type = type,
        .rclass = DOC_DNS_CLASS_IN,
        .rdata = rdata,
        .rdata_len = rdata_len,
    };

    if ((question->type == type || question->type == DOC_DNS_ANY) &&
        (question->rclass == DOC_DNS_CLASS_IN || question->rclass == DOC_DNS_ANY))
        doc_dns_build_record(answer, DOC_DNS_ANSWER, &record);
}

bool local_names_answer(struct local_names *local, const struct doc_dns_question *question,
                        bool for_device, struct doc_dns_builder *answer, enum answer_source *source)
{
    static uint8_t buf[DOC_HOSTS_RECORD_MAX];
    struct doc_host_request request;
    struct doc_host_record record;
    struct doc_host_item item;
    struct doc_host_local found = {
        .request = &request,
        .for_device = for_device,
        .record = { .buf = buf, .cap = sizeof buf },
    };

    if (!make_request(&request, question->name) || !find(local, &found, &record, source))
        return false;
    while (doc_host_record_next(&record.items, &item)) {
        if (request.kind == DOC_HOST_BY_ADDRESS) {
            uint8_t name[DOC_DNS_NAME_MAX];
            size_t len = doc_dns_name_from_text(name, item.name.at);

            /* The canonical name alone: clients pick any of several PTR records. */
            add_record(answer, question, DOC_DNS_PTR, name, len);
            break;
        }
        if (item.address_len > 0)
            add_record(answer, question, item.address_len == 4 ? DOC_DNS_A : DOC_DNS_AAAA,
                       item.address, item.address_len);
    }
    return true;
}
