#include "daemon/resolve/local.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "daemon/net/netlink.h"
#include "daemon/resolve/local_file.h"
#include "daemon/resolve/local_hosts.h"
#include "daemon/resolve/local_machine.h"

enum { RESOLV_CONF_MAX = 1024 * 1024 };

struct local_names {
    void (*changed)(void *user);
    void *user;

    struct local_file *hosts_file; /* NULL during the first read */
    struct hosts *hosts;           /* or NULL */

    struct local_file *resolv_conf; /* likewise */
    struct search search;
    bool warned;

    struct utsname system;
    int hostname_fd;
    struct watch hostname;

    char *machine; /* hosts lines for its addresses and routers; NULL until they are needed */
    size_t own_lines_len;
    struct netlink_watch network;
};

static void *parse_hosts(const char *path, char *text, size_t len)
{
    return hosts_new(path, text, len);
}

static void take_hosts(void *user, void *hosts)
{
    struct local_names *local = user;

    hosts_free(local->hosts);
    local->hosts = hosts;
    if (local->hosts_file)
        local->changed(local->user);
}

static void *parse_resolv_conf(const char *path, char *text, size_t len)
{
    struct search *search = malloc(sizeof *search);

    if (search)
        *search = SEARCH_DEFAULT;
    if (search && !search_parse(search, path, doc_text_clean(text, len))) {
        free(search);
        search = NULL;
    }
    free(text);
    return search;
}

static void take_resolv_conf(void *user, void *parsed)
{
    struct local_names *local = user;
    struct search *search = parsed;
    /* DHCP clients write the same list again with each lease. */
    bool same = search_equal(search, &local->search);

    search_fini(&local->search);
    local->search = *search;
    local->warned &= same;
    free(search);
    if (local->resolv_conf && !same)
        local->changed(local->user);
}

static const struct local_file_kind hosts_kind = { DOC_HOSTS_FILE_MAX, parse_hosts, take_hosts };
static const struct local_file_kind resolv_conf_kind = { RESOLV_CONF_MAX, parse_resolv_conf,
                                                         take_resolv_conf };

/* With the pointer cleared first, a last read does not count as a change. */
static void close_file(struct local_file **file)
{
    struct local_file *closing = *file;

    *file = NULL;
    local_file_free(closing);
}

/* False if nothing has changed. */
static bool update_machine(struct local_names *local)
{
    const char *name = local->system.nodename;
    char *lines = machine_hosts_lines(doc_host_name_is_valid(doc_text_of(name)) ? name : "",
                                      &local->own_lines_len);
    bool same = lines && local->machine && strcmp(lines, local->machine) == 0;

    free(local->machine);
    local->machine = lines;
    return !same;
}

static void on_network(void *user)
{
    struct local_names *local = user;

    if (update_machine(local))
        local->changed(local->user);
}

static void read_hostname(struct local_names *local)
{
    uname(&local->system);
    free(local->machine);
    local->machine = NULL;
}

static void on_hostname(void *user, uint32_t events)
{
    struct local_names *local = user;
    struct utsname now;

    (void)events;
    /* The kernel also announces the names of containers. */
    if (uname(&now) != 0 || strcmp(now.nodename, local->system.nodename) == 0)
        return;
    read_hostname(local);
    local->changed(local->user);
}

/* Without /proc/sys, a new name is noticed at the next reload. */
static void follow_hostname(struct local_names *local)
{
    local->hostname_fd = open("/proc/sys/kernel/hostname", O_RDONLY | O_CLOEXEC);
    if (local->hostname_fd >= 0)
        watch_init(&local->hostname, local->hostname_fd, EPOLLPRI, on_hostname, local);
}

struct local_names *local_names_new(void (*changed)(void *user), void *user)
{
    struct local_names *local = malloc(sizeof *local);

    if (!local)
        return NULL;
    *local = (struct local_names){
        .changed = changed,
        .user = user,
        .network = { .changed = on_network, .user = local },
    };
    follow_hostname(local);
    return local;
}

static bool follow_hosts_file(struct local_names *local, const char *path)
{
    struct local_file *old_file = local->hosts_file;
    struct hosts *old_hosts = local->hosts;

    if (path && old_file && strcmp(path, local_file_path(old_file)) == 0) {
        local_file_refresh(old_file);
        return true;
    }
    local->hosts_file = NULL;
    local->hosts = NULL;
    struct local_file *file = path ? local_file_new(path, &hosts_kind, local) : NULL;
    struct hosts *hosts = local->hosts;

    local->hosts_file = old_file;
    local->hosts = old_hosts;
    if (path && !file)
        return false;
    close_file(&local->hosts_file);
    hosts_free(local->hosts);
    local->hosts_file = file;
    local->hosts = hosts;
    return true;
}

bool local_names_reload(struct local_names *local, const char *hosts_file, struct error *error)
{
    if (!follow_hosts_file(local, hosts_file))
        return fail(error, "%s: out of memory or file descriptors", hosts_file);
    close_file(&local->resolv_conf);
    search_fini(&local->search);
    local->search = SEARCH_DEFAULT;
    local->warned = false;
    read_hostname(local);
    return true;
}

void local_names_free(struct local_names *local)
{
    if (!local)
        return;
    netlink_unsubscribe(&local->network);
    watch_fini(&local->hostname);
    if (local->hostname_fd >= 0)
        close(local->hostname_fd);
    close_file(&local->hosts_file);
    close_file(&local->resolv_conf);
    hosts_free(local->hosts);
    search_fini(&local->search);
    free(local->machine);
    free(local);
}

bool local_names_get_search(struct local_names *local, const struct resolver_config *config,
                            struct search *search)
{
    if (config->resolv_conf && !local->resolv_conf) {
        local->resolv_conf = local_file_new(config->resolv_conf, &resolv_conf_kind, local);
        if (!local->resolv_conf)
            return false;
    }
    return search_combine(search, &local->search, config, local->system.nodename);
}

bool local_names_may_warn(struct local_names *local)
{
    bool may_warn = !local->warned;

    local->warned = true;
    return may_warn;
}

/* Where the machine has no address of the family, its own name is left to mean loopback. */
static void offer_machine(struct local_names *local, struct doc_host_local *answer)
{
    const struct doc_host_request *request = answer->request;
    bool is_own = doc_host_asks_for(request, answer->own_name);
    struct doc_text line;

    if (!(is_own || request->kind == DOC_HOST_BY_ADDRESS ||
          doc_host_asks_for(request, "_gateway") || doc_host_asks_for(request, "_outbound")) ||
        doc_host_is_loopback(request))
        return;
    netlink_subscribe(&local->network);
    if (!local->machine)
        update_machine(local);

    if (!local->machine)
        return;
    struct doc_text rest = doc_text_of(local->machine);

    /* A router keeps the name that the DNS has for its address. */
    if (request->kind == DOC_HOST_BY_ADDRESS)
        rest.len = local->own_lines_len;
    while (doc_text_next_line(&rest, &line) && doc_host_local_offer(answer, line))
        continue;
    if (is_own && answer->record.len == 0)
        answer->line_count = 0;
}

static bool find(struct local_names *local, struct doc_host_local *answer,
                 struct doc_host_record *record, enum answer_source *source)
{
    answer->own_name = local->system.nodename;
    if (local->hosts)
        hosts_offer(local->hosts, answer);
    *source = answer->line_count > 0 ? SOURCE_HOSTS : SOURCE_LOCAL;
    if (answer->line_count == 0 && !answer->for_device)
        offer_machine(local, answer);
    if (!doc_host_local_finish(answer))
        return false;
    return doc_host_record_read(record, answer->request, answer->record.buf, answer->record.len);
}

bool local_names_find(struct local_names *local, const struct doc_host_request *request,
                      uint8_t buf[DOC_HOSTS_RECORD_MAX], struct doc_host_record *record,
                      enum answer_source *source)
{
    struct doc_host_local answer = { .request = request, .record.cap = DOC_HOSTS_RECORD_MAX };

    answer.record.buf = buf;
    return find(local, &answer, record, source);
}

static bool make_request(struct doc_host_request *request, const uint8_t *name, uint16_t type)
{
    size_t wanted_len = type == DOC_DNS_A ? 4 : type == DOC_DNS_AAAA ? 16 : 0;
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
    return doc_host_request_by_name(request, text, wanted_len);
}

/* A line in the hosts file says nothing of a name's other records, which the DNS may have. */
static bool is_local_type(const struct doc_host_request *request, uint16_t type)
{
    if (type == DOC_DNS_ANY || doc_host_is_loopback(request))
        return true;
    if (request->kind == DOC_HOST_BY_ADDRESS)
        return type == DOC_DNS_PTR;
    return type == DOC_DNS_A || type == DOC_DNS_AAAA;
}

bool local_names_has(struct local_names *local, const uint8_t *name, bool for_device)
{
    uint8_t buf[DOC_HOSTS_RECORD_MAX];
    struct doc_host_request request;
    struct doc_host_record record;
    enum answer_source source;
    struct doc_host_local found = {
        .request = &request,
        .for_device = for_device,
        .record = { .buf = buf, .cap = sizeof buf },
    };

    return make_request(&request, name, DOC_DNS_ANY) && find(local, &found, &record, &source);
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
        .for_dns = true,
        .for_device = for_device,
        .record = { .buf = buf, .cap = sizeof buf },
    };

    if (!make_request(&request, question->name, question->type) ||
        !is_local_type(&request, question->type) || !find(local, &found, &record, source))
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
