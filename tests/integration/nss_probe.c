/*
 * A program that looks names up, through glibc or straight from the plugin: nss_probe PLUGIN LINE,
 * where LINE is as after "hosts:". It reads "COMMAND NAME NUMBER" lines, and answers each in JSON.
 */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netdb.h>
#include <nss.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 16, PAINT = 0xa5 };

static nss_gethostbyname4_r *by_name4;
static nss_gethostbyname3_r *by_name3;
static char name[2048];
static int number;

static void print_address(int family, const void *bytes, bool first)
{
    char text[INET6_ADDRSTRLEN];

    printf("%s\"%s\"", first ? "" : ",", inet_ntop(family, bytes, text, sizeof text));
}

static void addrinfo(void)
{
    struct addrinfo hints = { AI_CANONNAME, number, SOCK_STREAM, 0, 0, NULL, NULL, NULL };
    struct addrinfo *list = NULL;
    int error = getaddrinfo(name, NULL, &hints, &list);

    printf("\"error\":%d,\"name\":\"%s\",\"addresses\":[", error, list ? list->ai_canonname : "");
    for (const struct addrinfo *a = list; a; a = a->ai_next) {
        const void *ipv4 = &((struct sockaddr_in *)a->ai_addr)->sin_addr;
        const void *ipv6 = &((struct sockaddr_in6 *)a->ai_addr)->sin6_addr;

        print_address(a->ai_family, a->ai_family == AF_INET ? ipv4 : ipv6, a == list);
    }
    printf("]");
    if (list)
        freeaddrinfo(list);
}

static void print_hostent(const struct hostent *host)
{
    printf("\"error\":%d,\"names\":[", host ? 0 : h_errno);
    if (host)
        printf("\"%s\"", host->h_name);
    for (size_t i = 0; host && host->h_aliases[i]; i++)
        printf(",\"%s\"", host->h_aliases[i]);
    printf("],\"addresses\":[");
    for (size_t i = 0; host && host->h_addr_list[i]; i++)
        print_address(host->h_addrtype, host->h_addr_list[i], i == 0);
    printf("]");
}

static void hostent(void)
{
    print_hostent(number ? gethostbyname2(name, number) : gethostbyname(name));
}

static void reverse(void)
{
    int family = strchr(name, ':') ? AF_INET6 : AF_INET;
    struct in6_addr address;

    inet_pton(family, name, &address);
    print_hostent(gethostbyaddr(&address, family == AF_INET ? 4 : 16, family));
}

/* The buffer has `number` bytes. */
static void print_tuples(struct gaih_addrtuple *supplied)
{
    struct gaih_addrtuple *list = supplied;
    char *buffer = malloc((size_t)number);
    int error = 0;
    int h_error = 0;
    int32_t ttl = -1;
    unsigned scopes = 0;
    int status = by_name4(name, &list, buffer, (size_t)number, &error, &h_error, &ttl);

    printf("\"status\":[%d,%d,%d],\"ttl\":%d,\"supplied\":%d,\"addresses\":[", status, error,
           h_error, ttl, list == supplied);
    for (const struct gaih_addrtuple *t = list; status == NSS_STATUS_SUCCESS && t; t = t->next) {
        print_address(t->family, t->addr, t == list);
        scopes |= t->scopeid;
    }
    printf("],\"scopes\":%u", scopes);
    free(buffer);
}

static void tuples(void)
{
    print_tuples(NULL);
}

static void supplied(void)
{
    struct gaih_addrtuple first;

    memset(&first, PAINT, sizeof first);
    print_tuples(&first);
}

static int call(char *buffer, size_t len, bool as_hostent, int *error)
{
    struct gaih_addrtuple *list = NULL;
    struct hostent host;
    int h_error;

    if (as_hostent)
        return by_name3(name, AF_INET6, &host, buffer, len, error, &h_error, NULL, NULL);
    return by_name4(name, &list, buffer, len, error, &h_error, NULL);
}

static bool resolves(void)
{
    char buffer[512];
    int error;

    return call(buffer, sizeof buffer, false, &error) == NSS_STATUS_SUCCESS;
}

/* Grows a misaligned buffer a byte at a time. */
static void sizes(void)
{
    char buffer[4096];
    size_t len = 0;
    int overruns = 0;
    int error;
    int status;

    do {
        memset(buffer, PAINT, sizeof buffer);
        status = call(buffer + 1, len, number, &error);
        overruns += buffer[0] != (char)PAINT || buffer[len + 1] != (char)PAINT;
    } while (status == NSS_STATUS_TRYAGAIN && error == ERANGE && ++len < sizeof buffer - 2);
    printf("\"status\":%d,\"len\":%zu,\"overruns\":%d", status, len, overruns);
}

static void descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");

    printf("\"descriptors\":\"");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        printf("%s ", entry->d_name);
    printf("\"");
    if (folder)
        closedir(folder);
}

static void *look_up_often(void *found)
{
    const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    struct addrinfo *list;

    for (int i = 0; i < number; i++) {
        if (getaddrinfo(name, NULL, &hints, &list) == 0) {
            freeaddrinfo(list);
            ++*(atomic_int *)found;
        }
    }
    return NULL;
}

static void threads(void)
{
    pthread_t ids[THREADS];
    atomic_int found = 0;

    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&ids[i], NULL, look_up_often, &found);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
    printf("\"found\":%d", found);
}

static void in_child(bool (*succeeds)(void))
{
    pid_t child = fork();
    int status = -1;

    if (child == 0)
        syscall(SYS_exit_group, succeeds() ? 0 : 1);
    waitpid(child, &status, 0);
    printf("\"status\":%d", status);
}

static bool keeps_new_files(void)
{
    bool open_still = true;

    closefrom(0);
    for (int fd = 0; fd < 16; fd++)
        open("/dev/null", O_RDONLY);
    if (!resolves())
        return false;
    for (int fd = 0; fd < 16; fd++)
        open_still &= fcntl(fd, F_GETFD) == 0;
    return open_still;
}

static void forked(void)
{
    in_child(keeps_new_files);
}

/* The clock is a system call only where the kernel has no vDSO for it. */
static bool resolves_without_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { sizeof rules / sizeof rules[0], rules };

    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 && resolves();
}

static void confined(void)
{
    in_child(resolves_without_system_calls);
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

/* A signal interrupts the lookup every `number` microseconds. */
static void signals(void)
{
    struct sigaction action = { .sa_handler = ignore };
    struct itimerval often = { { 0, number }, { 0, number } };

    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    printf("\"found\":%d", resolves());
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

static void *look_up_cancelled(void *found)
{
    pthread_cancel(pthread_self());
    *(bool *)found = resolves();
    pthread_testcancel();
    return NULL;
}

static void cancelled(void)
{
    void *result = NULL;
    bool found = false;
    pthread_t id;

    pthread_create(&id, NULL, look_up_cancelled, &found);
    pthread_join(id, &result);
    printf("\"found\":%d,\"cancelled\":%d", found, result == PTHREAD_CANCELED);
}

static void *look_up_once(void *found)
{
    *(bool *)found = resolves();
    return NULL;
}

static void small_stack(void)
{
    pthread_attr_t attributes;
    bool found = false;
    pthread_t id;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN);
    if (pthread_create(&id, &attributes, look_up_once, &found) == 0)
        pthread_join(id, NULL);
    pthread_attr_destroy(&attributes);
    printf("\"found\":%d", found);
}

static void move(void)
{
    setenv("DOCD_RUNTIME_DIR", name, 1);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } commands[] = {
        { "addrinfo", addrinfo },   { "hostent", hostent },
        { "reverse", reverse },     { "tuples", tuples },
        { "supplied", supplied },   { "sizes", sizes },
        { "threads", threads },     { "descriptors", descriptors },
        { "forked", forked },       { "confined", confined },
        { "signals", signals },     { "small_stack", small_stack },
        { "cancelled", cancelled }, { "move", move },
    };
    void *plugin = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    char command[32];
    char digits[16];

    if (!plugin || __nss_configure_lookup("hosts", argv[2]) != 0)
        return 2;
    by_name4 = (nss_gethostbyname4_r *)dlsym(plugin, "_nss_doc_gethostbyname4_r");
    by_name3 = (nss_gethostbyname3_r *)dlsym(plugin, "_nss_doc_gethostbyname3_r");
    while (scanf("%31s %2047s %15s", command, name, digits) == 3) {
        number = (int)strtol(digits, NULL, 10);
        printf("{");
        for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++)
            if (strcmp(command, commands[i].name) == 0)
                commands[i].run();
        printf("}\n");
        fflush(stdout);
    }
    return 0;
}
