/* docd: the command line, signals and the life of the process. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/config/audit.h"
#include "daemon/service.h"
#include "daemon/system/activation.h"

enum { EXIT_CONFIG = 2, KEEP_GOING = -1, DESCRIPTORS_WANTED = 65536, MEMORY_PAUSE_US = 20000 };

static const char usage[] =
    "Usage: docd [-c FILE] [--check] [-v]\n"
    "\n"
    "Resolves names for this machine over DNS over CoAP, or serves devices as their gateway.\n"
    "It stays in the foreground. SIGHUP reloads the configuration, and SIGTERM stops it.\n"
    "\n"
    "  -c, --config FILE  read FILE and FILE.d/*.conf, not " CONFIG_DEFAULT_PATH "\n"
    "      --check        check the configuration and its keys, then exit\n"
    "  -v, --verbose      log debugging messages, which include looked-up names\n"
    "  -h, --help         show this help\n"
    "      --version      show the version\n"
    "\n"
    "See docd(8) and docd.conf(5).\n";

struct arguments {
    const char *path; /* NULL for the default */
    bool check;
};

static int print(const char *text)
{
    return fputs(text, stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns an exit status, or KEEP_GOING. */
static int parse_arguments(struct arguments *arguments, int argc, char **argv)
{
    static const struct option options[] = {
        { "config", required_argument, NULL, 'c' }, { "check", no_argument, NULL, 'C' },
        { "verbose", no_argument, NULL, 'v' },      { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'V' },      { NULL, 0, NULL, 0 },
    };
    int option;

    while ((option = getopt_long(argc, argv, "c:vh", options, NULL)) != -1 && option != '?') {
        if (option == 'h' || option == 'V')
            return print(option == 'h' ? usage : "docd " DOCD_VERSION "\n");
        if (option == 'c')
            arguments->path = optarg;
        else if (option == 'C')
            arguments->check = true;
        else
            log_set_level(LOG_DEBUG);
    }
    if (option != '?' && optind == argc)
        return KEEP_GOING;
    if (option != '?')
        log_line(LOG_ERR, "unexpected argument \"%s\"; a configuration file follows -c",
                 argv[optind]);
    (void)fputs("Try 'docd --help'.\n", stderr);
    return EXIT_CONFIG;
}

static sigset_t handled_signals(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    return set;
}

/* From the very start, so that an early SIGHUP waits for the loop and does not kill. */
static void block_signals(void)
{
    sigset_t set = handled_signals();

    sigprocmask(SIG_BLOCK, &set, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= DESCRIPTORS_WANTED)
        return;
    limit.rlim_cur = limit.rlim_max < DESCRIPTORS_WANTED ? limit.rlim_max : DESCRIPTORS_WANTED;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

struct process {
    struct service *service;
    int signal_fd;
    struct watch signals;
    bool is_stopping;
};

static void on_signal(void *user, uint32_t events)
{
    struct process *process = user;
    struct signalfd_siginfo info;

    (void)events;
    if (read(process->signal_fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGHUP)
        process->service->reload(process->service, NULL);
    else
        process->is_stopping = true;
}

/* Not sd_event_add_signal: that takes no more signals after one came while memory was short. */
static bool watch_signals(struct process *process, struct error *error)
{
    sigset_t set = handled_signals();

    process->signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (process->signal_fd < 0 ||
        !watch_init(&process->signals, process->signal_fd, EPOLLIN, on_signal, process))
        return fail(error, "cannot watch for signals: %s", strerror(errno));

    int result = sd_event_set_watchdog(loop_get(), true);

    return result >= 0 || fail(error, "cannot serve the watchdog: %s", strerror(-result));
}

/* The loop itself allocates. A timer that it then missed wakes it no more, so it must not wait. */
static int run_once(void)
{
    int result = sd_event_run(loop_get(), UINT64_MAX);

    while (result == -ENOMEM) {
        log_limited(LOG_WARNING, "the event loop is out of memory, and waits for some");
        (void)usleep(MEMORY_PAUSE_US);
        result = sd_event_run(loop_get(), 0);
    }
    return result;
}

/* Not sd_event_exit: the parts still use the loop's timers while they shut down. */
static bool run_until_stopped(const struct process *process, struct error *error)
{
    int result = 0;

    while (result >= 0 && !process->is_stopping)
        result = run_once();
    (void)sd_notify(false, "STOPPING=1\nSTATUS=stopping");
    return result >= 0 || fail(error, "the event loop failed: %s", strerror(-result));
}

/* Takes over the reference to the config, so that a reload can free its keys. */
static bool serve(struct config *config, const char *path, struct error *error)
{
    struct process process = { .signal_fd = -1 };

    raise_descriptor_limit();
    if (loop_init(error) && activation_init(error) && watch_signals(&process, error))
        process.service = service_start(config, path, error);
    config_unref(config);

    bool ok = process.service && run_until_stopped(&process, error);
    if (process.service)
        service_stop(process.service);
    activation_fini();
    watch_fini(&process.signals);
    if (process.signal_fd >= 0)
        close(process.signal_fd);
    loop_fini();
    return ok;
}

/* A shortage is no mistake in the files, and the unit does not restart after EXIT_CONFIG. */
static int load(struct config **config, const char *path, struct error *error)
{
    errno = 0;
    *config = config_load(path, error);
    return *config ? EXIT_SUCCESS : errno_is_shortage() ? EXIT_FAILURE : EXIT_CONFIG;
}

static int judge_skipped(const struct config *config, struct error *error)
{
    size_t count = config_count_skipped(config);

    if (count == 0)
        return EXIT_SUCCESS;
    fail(error, "docd would start, but skip %zu key%s; the first is %s", count,
         count == 1 ? "" : "s", config_skipped(config, 0));
    return EXIT_CONFIG;
}

/* Root can read every file, so it has to try again as docd's user. */
static int check_as_reader(const struct config *as_root, const char *path, struct error *error)
{
    struct config *config;
    struct user user;

    if (!config_find_reader(as_root, &user) || !user_assume(&user))
        return EXIT_SUCCESS;
    log_set_level(LOG_ERR); /* the remarks have been made */
    int status = load(&config, path, error);

    log_set_level(LOG_INFO);
    user_resume();
    if (!config && as_root->resolver.user) {
        log_line(LOG_WARNING, "as User=%s, a reload would fail: %s", user.name, error->text);
        return EXIT_SUCCESS;
    }
    if (config)
        status = judge_skipped(config, error);
    config_unref(config);
    if (status != EXIT_SUCCESS)
        fail_within(error, "as the user %s", user.name);
    return status;
}

/* Takes over the reference to the config. */
static int check(struct config *config, const char *path, struct error *error)
{
    int status = judge_skipped(config, error);

    if (status == EXIT_SUCCESS)
        status = check_as_reader(config, path, error);
    config_unref(config);
    return status;
}

int main(int argc, char **argv)
{
    struct arguments arguments = { 0 };
    struct config *config;
    struct error error;
    int status = parse_arguments(&arguments, argc, argv);

    if (status != KEEP_GOING)
        return status;
    if (!arguments.check)
        block_signals();
    status = load(&config, arguments.path, &error);
    if (config && arguments.check)
        status = check(config, arguments.path, &error);
    else if (config && !serve(config, arguments.path, &error))
        status = EXIT_FAILURE;
    if (status == EXIT_SUCCESS)
        return arguments.check ? print("The configuration is valid.\n") : status;
    log_line(LOG_ERR, "%s", error.text);
    error.text[strcspn(error.text, "\n")] = '\0';
    (void)sd_notifyf(false, "STATUS=%s", error.text);
    return status;
}
