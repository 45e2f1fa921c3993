#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/keys/sequence.h"
#include "daemon/keys/state.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

static const struct sequence_settings usual = { "state", 1, 1, false };
static unsigned ready_calls;

/* These take the place of the C library's, to count the waits for the disk. */
static _Atomic unsigned syncs;
static bool syncfs_fails;

int fsync(int fd)
{
    syncs++;
    return (int)syscall(SYS_fsync, fd);
}

int syncfs(int fd)
{
    (void)fd;
    syncs++;
    errno = EIO;
    return syncfs_fails ? -1 : 0;
}

static void count_call(void *user)
{
    (void)user;
    ready_calls++;
}

static struct oscore_key key_number(uint16_t number)
{
    static char path[] = "the.key";
    struct oscore_key key = { .path = path, .is_volatile = true };

    doc_store_u16(key.context.sender_key, number);
    return key;
}

static struct sequence *open_with(const struct sequence_settings *settings)
{
    struct oscore_key key = key_number(0);
    struct sequence *sequence = sequence_new(settings, &key, count_call, NULL);

    assert_non_null(sequence);
    return sequence;
}

static void turn_loop(void)
{
    assert_true(sd_event_run(loop_get(), 60 * 1000 * 1000) > 0);
}

static enum sequence_result settle(struct sequence *sequence, uint64_t *number, struct error *error)
{
    enum sequence_result result;

    while ((result = sequence_next(sequence, number, error)) == SEQUENCE_WAIT)
        for (unsigned before = ready_calls; ready_calls == before;)
            turn_loop();
    return result;
}

static uint64_t take(struct sequence *sequence)
{
    struct error error;
    uint64_t number;

    if (settle(sequence, &number, &error) != SEQUENCE_OK)
        fail_msg("%s", error.text);
    return number;
}

static uint64_t take_after_restart(const struct sequence_settings *settings)
{
    struct sequence *sequence = open_with(settings);
    uint64_t number = take(sequence);

    sequence_free(sequence);
    return number;
}

static void assert_refused(struct sequence *sequence, const char *cause)
{
    struct error error = { "" };
    uint64_t number;

    if (settle(sequence, &number, &error) != SEQUENCE_FAILED || !strstr(error.text, cause) ||
        !strstr(error.text, "the.key"))
        fail_msg("wanted \"%s\", got \"%s\"", cause, error.text);
    sequence_free(sequence);
}

static const char *state_path(void)
{
    static char path[64] = "state/oscore/";
    struct oscore_key key = key_number(0);

    assert_true(state_name(&key.context, path + strlen("state/oscore/")));
    return path;
}

static uint64_t saved_end(void)
{
    return strtoull(strstr(scratch_read(state_path()), "next ") + 5, NULL, 10);
}

/* As another process would. */
static struct reservation reserve_elsewhere(uint64_t known_end, uint32_t wanted)
{
    struct reservation r = { "", 1, true, wanted, .known_end = known_end };
    struct oscore_key key = key_number(0);

    if (state_name(&key.context, r.name))
        state_reserve("state", &r, 1);
    return r;
}

static size_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    size_t count = 0;

    while (folder && readdir(folder))
        count++;
    assert_true(folder && closedir(folder) == 0);
    return count;
}

static void ten_thousand_numbers_take_three_writes_each_before_use(void **state)
{
    struct sequence *sequence = open_with(&usual);
    uint64_t saved = 0;
    unsigned writes = 0;

    (void)state;
    assert_int_equal(access("state", F_OK), -1);
    for (uint64_t want = 0; want < 10000; want++) {
        assert_int_equal(take(sequence), want);
        if (want >= saved) {
            saved = saved_end();
            writes++;
        }
        assert_true(want < saved);
    }
    sequence_free(sequence);
    assert_int_equal(writes, 3);
    assert_int_equal(saved_end(), 256 + 2048 + 16384);
}

static void the_next_range_is_ready_before_this_one_ends(void **state)
{
    struct sequence *sequence = open_with(&usual);
    struct error error;
    uint64_t number;

    (void)state;
    while (take(sequence) < 200)
        continue;
    turn_loop();
    for (int i = 0; i < 1000; i++)
        assert_int_equal(sequence_next(sequence, &number, &error), SEQUENCE_OK);
    sequence_free(sequence);
}

static void restarts_lose_few_numbers(void **state)
{
    const struct sequence_settings docctl = { "state", 1, 1, true };

    (void)state;
    assert_int_equal(take_after_restart(&usual), 0);
    assert_int_equal(take_after_restart(&docctl), 256);
    assert_int_equal(take_after_restart(&usual), 272);
}

static void sequences_of_one_key_share_their_numbers(void **state)
{
    struct sequence *a = open_with(&usual), *b = open_with(&usual);

    (void)state;
    for (uint64_t want = 0; want < 600; want++)
        assert_int_equal(take(want % 2 ? a : b), want);
    sequence_free(a);
    assert_int_equal(take(b), 600);
    sequence_free(b);
}

static void processes_never_share_a_number(void **state)
{
    enum { CHILDREN = 4, ROUNDS = 100 };
    int status;

    (void)state;
    for (int child = 0; child < CHILDREN; child++) {
        if (fork() != 0)
            continue;
        for (int i = 0; i < ROUNDS; i++)
            if (!reserve_elsewhere(0, 1).ok)
                _exit(1);
        _exit(0);
    }
    for (int child = 0; child < CHILDREN; child++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_int_equal(saved_end(), CHILDREN * ROUNDS);
}

static void catching_up_moves_past_another_process(void **state)
{
    struct sequence *sequence = open_with(&usual);

    (void)state;
    assert_int_equal(take(sequence), 0);
    unsigned before = ready_calls;
    sequence_catch_up(sequence);
    turn_loop();
    assert_true(ready_calls == before && saved_end() == 256 && take(sequence) == 1);

    assert_int_equal(reserve_elsewhere(0, 16).start, 256);
    sequence_catch_up(sequence);
    turn_loop();
    assert_true(ready_calls == before + 1 && take(sequence) == 272 && saved_end() == 272 + 256);
    sequence_free(sequence);
}

static void taking_the_lead_gives_no_number_until_the_state_is_read(void **state)
{
    struct sequence *sequence = open_with(&usual);

    (void)state;
    assert_true(take(sequence) == 0);
    sequence_take_lead(sequence);
    assert_true(take(sequence) == 1 && saved_end() == 256);

    assert_int_equal(reserve_elsewhere(0, 16).start, 256);
    sequence_take_lead(sequence);
    assert_true(take(sequence) == 272);

    scratch_write(state_path(), "damaged");
    sequence_take_lead(sequence);
    assert_refused(sequence, "damaged");
}

static void instances_keep_apart_whatever_their_count(void **state)
{
    (void)state;
    assert_true(take_after_restart(&(struct sequence_settings){ "state", 2, 2, 0 }) == STATE_RANGE);
    assert_true(take_after_restart(&(struct sequence_settings){ "state", 2, 5, 0 }) ==
                STATE_RANGE + 256);
    assert_refused(open_with(&usual), "Instance=2");
    assert_true(take_after_restart(&(struct sequence_settings){ "other", 64, 64, 0 }) ==
                DOC_OSCORE_SEQUENCE_MAX + 1 - STATE_RANGE);
}

static void a_range_ends_where_the_next_instance_starts(void **state)
{
    (void)state;
    assert_true(reserve_elsewhere(STATE_RANGE - 2, 1).ok);
    struct sequence *sequence = open_with(&usual);

    assert_true(take(sequence) == STATE_RANGE - 1);
    assert_refused(sequence, "no sequence numbers left");
}

static void any_damage_is_refused_and_left_in_place(void **state)
{
    char good[200], bad[200];

    (void)state;
    take_after_restart(&usual);
    text_format(good, sizeof good, "%s", scratch_read(state_path()));
    for (size_t i = 0; i < 2 * strlen(good); i++) {
        memcpy(bad, good, sizeof bad);
        bad[i / 2] = (char)(i % 2 ? bad[i / 2] ^ 2 : 0);
        scratch_write(state_path(), bad);
        assert_refused(open_with(&usual), "damaged");
        assert_string_equal(scratch_read(state_path()), bad);
    }
}

static void state_that_vanishes_under_a_running_process_is_restored(void **state)
{
    struct sequence *sequence = open_with(&usual);

    (void)state;
    take(sequence);
    assert_int_equal(unlink(state_path()), 0);
    for (uint64_t want = 1; want < 300; want++)
        assert_int_equal(take(sequence), want);
    assert_true(saved_end() >= 300);
    sequence_free(sequence);
}

static void unwritable_state_is_refused_until_it_is_mended(void **state)
{
    struct sequence *sequence = open_with(&usual);
    struct error error;
    uint64_t number;

    (void)state;
    scratch_write("state", "a file in the way");
    assert_refused(open_with(&usual), "Not a directory");
    assert_int_equal(unlink("state"), 0);
    for (int i = 0; settle(sequence, &number, &error) == SEQUENCE_FAILED; i++) {
        assert_true(i < 600);
        usleep(50000);
    }
    assert_int_equal(number, 0);
    sequence_free(sequence);
}

static void a_lasting_key_needs_lasting_state(void **state)
{
    struct oscore_key key = key_number(0);

    (void)state;
    key.is_volatile = false;
    assert_refused(sequence_new(&usual, &key, count_call, NULL), "tmpfs");
}

static void a_held_lock_does_not_block_the_caller(void **state)
{
    struct sequence *sequence = open_with(&usual);
    struct error error;
    uint64_t number;

    (void)state;
    assert_true(reserve_elsewhere(0, 1).ok);
    int fd = open("state/oscore", O_RDONLY);
    assert_int_equal(flock(fd, LOCK_EX), 0);
    assert_int_equal(sequence_next(sequence, &number, &error), SEQUENCE_WAIT);
    assert_refused(sequence, "locked");
    close(fd);
}

static void what_root_writes_stays_usable_by_the_daemon(void **state)
{
    enum { DAEMON = 65534 };
    struct stat status;

    (void)state;
    if (mkdir("state", 0755) != 0 || geteuid() != 0 || chown("state", DAEMON, DAEMON) != 0)
        skip(); /* only root can give a folder away */
    mode_t mask = umask(077);
    take_after_restart(&usual);
    umask(mask);
    assert_true(stat("state/oscore", &status) == 0 && status.st_uid == DAEMON);
    assert_int_equal(status.st_mode & 0777, 0700);
    assert_true(stat(state_path(), &status) == 0 && (status.st_mode & S_IROTH));
}

static void free_both(void *user)
{
    struct sequence **pair = user;

    ready_calls++;
    sequence_free(pair[0]);
    sequence_free(pair[1]);
}

static void sequences_may_be_freed_while_they_wait(void **state)
{
    struct oscore_key key = key_number(0);
    struct sequence *pair[2];
    struct error error;
    uint64_t number;
    unsigned before = ready_calls;

    (void)state;
    for (size_t i = 0; i < 2; i++) {
        pair[i] = sequence_new(&usual, &key, free_both, pair);
        assert_int_equal(sequence_next(pair[i], &number, &error), SEQUENCE_WAIT);
    }
    turn_loop();
    assert_int_equal(ready_calls, before + 1);

    struct sequence *last = open_with(&usual);
    assert_int_equal(sequence_next(last, &number, &error), SEQUENCE_WAIT);
    sequence_free(last);
    assert_int_equal(sd_event_run(loop_get(), 0), 0);
    assert_int_equal(ready_calls, before + 1);
}

static void ten_thousand_keys_share_one_worker_and_leave_nothing_running(void **state)
{
    enum { COUNT = 10000 };
    static struct sequence *sequences[COUNT];
    size_t descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    unsigned before = ready_calls;
    struct error error;
    uint64_t number;

    (void)state;
    syncs = 0;
    for (size_t i = 0; i < COUNT; i++) {
        struct oscore_key key = key_number((uint16_t)i);

        sequences[i] = sequence_new(&usual, &key, count_call, NULL);
        assert_int_equal(sequence_next(sequences[i], &number, &error), SEQUENCE_WAIT);
    }
    assert_true(count_entries("/proc/self/task") <= threads + 1);
    while (ready_calls < before + COUNT)
        turn_loop();
    assert_int_equal(sd_event_run(loop_get(), 0), 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_int_equal(count_entries("state/oscore"), COUNT + 2);
    assert_in_range(syncs, 2, COUNT / 100);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(take(sequences[i]), 0);
        sequence_free(sequences[i]);
    }
}

static void a_large_batch_keeps_its_keys_apart_and_needs_its_flush(void **state)
{
    enum { COUNT = 20, DAMAGED = 3, UNCHANGED = 7 };
    static struct reservation r[COUNT];
    char path[64];

    (void)state;
    for (unsigned i = 0; i < COUNT; i++) {
        r[i] = (struct reservation){ .instance = 1, .key_is_volatile = true, .wanted = i + 1 };
        text_format(r[i].name, sizeof r[i].name, "key%u", i);
    }
    state_reserve("state", r, COUNT);
    scratch_write("state/oscore/key3", "damaged");
    r[UNCHANGED].known_end = r[UNCHANGED].end;
    r[UNCHANGED].only_if_overtaken = true;

    syncfs_fails = true;
    state_reserve("state", r, COUNT);
    syncfs_fails = false;
    for (unsigned i = 0; i < COUNT; i++)
        assert_false(r[i].ok);

    state_reserve("state", r, COUNT);
    for (unsigned i = 0; i < COUNT; i++) {
        assert_int_equal(r[i].ok, i != DAMAGED);
        if (i == DAMAGED)
            continue;
        text_format(path, sizeof path, "state/oscore/key%u", i);
        assert_int_equal(r[i].start, i + 1);
        assert_int_equal(strtoull(strstr(scratch_read(path), "next ") + 5, NULL, 10), r[i].end);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(ten_thousand_numbers_take_three_writes_each_before_use),
        scratch_test(the_next_range_is_ready_before_this_one_ends),
        scratch_test(restarts_lose_few_numbers),
        scratch_test(sequences_of_one_key_share_their_numbers),
        scratch_test_in_memory(processes_never_share_a_number),
        scratch_test(catching_up_moves_past_another_process),
        scratch_test(taking_the_lead_gives_no_number_until_the_state_is_read),
        scratch_test(instances_keep_apart_whatever_their_count),
        scratch_test(a_range_ends_where_the_next_instance_starts),
        scratch_test_in_memory(any_damage_is_refused_and_left_in_place),
        scratch_test(state_that_vanishes_under_a_running_process_is_restored),
        scratch_test(unwritable_state_is_refused_until_it_is_mended),
        scratch_test_in_memory(a_lasting_key_needs_lasting_state),
        scratch_test(a_held_lock_does_not_block_the_caller),
        scratch_test(what_root_writes_stays_usable_by_the_daemon),
        scratch_test(a_large_batch_keeps_its_keys_apart_and_needs_its_flush),
        scratch_test(sequences_may_be_freed_while_they_wait),
        scratch_test_in_memory(ten_thousand_keys_share_one_worker_and_leave_nothing_running),
    };
    struct error error;

    log_set_level(LOG_CRIT);
    if (!loop_init(&error))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    loop_fini();
    return failures;
}
