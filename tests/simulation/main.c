/* usage: test_upstream_simulation cases | FIRST_SEED [LAST_SEED]
 * With DOCD_SHOW_DATAGRAMS set, it prints those that cross the link, and each answer. */
#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/simulation/cases.h"

static char running[80];

static void name_the_run(int signal_number)
{
    (void)signal_number;
    if (write(STDERR_FILENO, running, strlen(running)) < 0)
        _exit(1);
}

/* Those with public-key handshakes take longest, and come less often. */
static enum mode mode_of(uint64_t run)
{
    static const enum mode often[] = { MODE_DNS, MODE_OSCORE, MODE_OSCORE, MODE_DTLS };
    static const enum mode seldom[] = { MODE_EDHOC, MODE_DTLS_CERTIFICATE, MODE_QUIC,
                                        MODE_QUIC_STREAMS };

    return run % 5 ? often[run % 5 - 1] : seldom[run / 5 % COUNT_OF(seldom)];
}

static void remove_folder(const char *path)
{
    DIR *folder = opendir(".");

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        unlink(entry->d_name);
    if (folder)
        closedir(folder);
    rmdir(path);
}

int main(int argc, char **argv)
{
    char folder[] = "/tmp/docd-simulation-XXXXXX";
    bool has_passed = true;

    CHECK(argc > 1 && mkdtemp(folder) && chdir(folder) == 0);
    (void)signal(SIGABRT, name_the_run);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    world_prepare();
    if (strcmp(argv[1], "cases") == 0) {
        for (enum mode mode = 0; mode < MODE_COUNT; mode++)
            has_passed &= !mode_is_built(mode) || run_cases(mode);
    } else {
        uint64_t last = strtoull(argv[argc - 1], NULL, 10);

        for (uint64_t run = strtoull(argv[1], NULL, 10); run <= last; run++) {
            text_format(running, sizeof running, "seed %" PRIu64 ", %s\n", run,
                        mode_name(mode_of(run)));
            if (mode_is_built(mode_of(run)))
                run_storm(mode_of(run), run);
        }
    }
    remove_folder(folder);
    return !has_passed;
}
