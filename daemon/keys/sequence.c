#include "daemon/keys/sequence.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "daemon/base/job.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/table.h"
#include "daemon/keys/state.h"

/* A restart loses the unused numbers, so steps start small and grow only as they are used up. */
enum { STEP_SHORT_LIVED = 16, STEP_FIRST = 256, STEP_GROWTH = 8, STEP_MAX = 65536 };
enum { BATCH_MAX = 512, RETRY_AFTER_MS = 1000 };

/* The numbers of one sender key. */
struct counter {
    struct table_node node;
    LIST_HEAD(, sequence) sequences;
    TAILQ_ENTRY(counter) queue_link;
    enum { IDLE, QUEUED, WORKING } job;
    bool only_if_overtaken;
    enum { LEAD_UNNEEDED, LEAD_WANTED, LEAD_CHECKING } lead; /* see sequence_take_lead */
    unsigned pins; /* keep it alive during a job and the callbacks after it */

    char name[STATE_NAME_LEN + 1];
    char *directory, *key_path;
    unsigned instance;
    bool key_is_volatile, key_is_upstreams;

    uint64_t next, end, refill_at;
    uint32_t step, first_step;
    char *failure; /* why the last job failed; NULL if it did not, or for lack of memory */
    uint64_t retry_at_ms;
};

struct sequence {
    struct counter *counter;
    LIST_ENTRY(sequence) link;
    bool is_waiting, is_catching_up, is_due;
    void (*ready)(void *user);
    void *user;
};

/* One thread's work. Until it is done, the loop leaves the reservations alone. */
struct batch {
    struct job job;
    size_t count;
    struct counter *counters[BATCH_MAX];
    struct reservation reservations[];
};

static struct table counters;
static size_t sequence_count;
static TAILQ_HEAD(, counter) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct batch *running;

static void on_batch_done(void *user);

static void counter_free_if_unused(struct counter *counter)
{
    if (!LIST_EMPTY(&counter->sequences) || counter->pins)
        return;
    if (counter->job == QUEUED)
        TAILQ_REMOVE(&queue, counter, queue_link);
    table_remove(&counters, &counter->node);
    if (counters.count == 0)
        table_fini(&counters);
    free(counter->failure);
    free(counter);
}

static struct counter *counter_get(const struct sequence_settings *settings,
                                   const struct oscore_key *key)
{
    char name[STATE_NAME_LEN + 1];
    unsigned instance = MAX(settings->instance, 1);

    if (!state_name(&key->context, name))
        return NULL;
    uint64_t hash = hash_bytes(name, STATE_NAME_LEN);
    for (struct table_node *node = table_first(&counters, hash); node; node = table_next(node)) {
        struct counter *counter = CONTAINER_OF(node, struct counter, node);

        if (strcmp(counter->name, name) == 0) {
            counter->key_is_volatile &= key->is_volatile;
            return counter;
        }
    }

    size_t directory_size = strlen(settings->directory) + 1, path_size = strlen(key->path) + 1;
    struct counter *counter = calloc(1, sizeof *counter + directory_size + path_size);
    if (!counter || !table_insert(&counters, &counter->node, hash)) {
        free(counter);
        return NULL;
    }
    memcpy(counter->name, name, sizeof name);
    counter->directory = memcpy(counter + 1, settings->directory, directory_size);
    counter->key_path = memcpy(counter->directory + directory_size, key->path, path_size);
    counter->instance = instance;
    counter->key_is_volatile = key->is_volatile;
    counter->key_is_upstreams = key->for_upstream;
    counter->step = counter->first_step = settings->short_lived ? STEP_SHORT_LIVED : STEP_FIRST;
    return counter;
}

static void counter_fail(struct counter *counter, const char *why)
{
    log_limited(LOG_ERR, "%s: %s", counter->key_path, why);
    free(counter->failure);
    counter->failure = strdup(why);
    counter->retry_at_ms = now_ms() + RETRY_AFTER_MS;
}

static void counter_extend(struct counter *counter, const struct reservation *r)
{
    if (r->was_missing && r->known_end)
        log_limited(LOG_WARNING, "%s: its OSCORE state had vanished, and was written again",
                    counter->key_path);
    else if (r->was_missing)
        log_limited(LOG_NOTICE, "%s: first use of this key: there was no OSCORE state for it in %s",
                    counter->key_path, counter->directory);

    /* After another process's numbers, the rest of ours may be behind the peer's window. */
    if (r->start != counter->end)
        counter->next = r->start;
    counter->end = r->end;
    counter->refill_at = r->end - (r->end - r->start) / 4;
    counter->step = MIN(r->wanted * STEP_GROWTH, STEP_MAX);
}

static struct sequence *first_due(const struct counter *counter)
{
    struct sequence *sequence;

    LIST_FOREACH(sequence, &counter->sequences, link)
        if (sequence->is_due)
            break;
    return sequence;
}

/* Ends a job and drops its pin. The callbacks may use and free any sequence. */
static void counter_finish(struct counter *counter, const struct reservation *r)
{
    bool extended = r->ok && r->end > r->start, moved = extended && r->start != counter->end;
    struct sequence *sequence;

    counter->job = IDLE;
    if (counter->lead == LEAD_CHECKING)
        counter->lead = r->ok ? LEAD_UNNEEDED : LEAD_WANTED;
    if (extended)
        counter_extend(counter, r);
    else if (!r->ok)
        counter_fail(counter, r->error.text);
    LIST_FOREACH(sequence, &counter->sequences, link) {
        sequence->is_due = sequence->is_waiting || (sequence->is_catching_up && moved);
        sequence->is_waiting = sequence->is_catching_up = false;
    }
    while ((sequence = first_due(counter))) {
        sequence->is_due = false;
        if (sequence->ready)
            sequence->ready(sequence->user);
    }
    counter->pins--;
    counter_free_if_unused(counter);
}

static void take_job(struct counter *counter)
{
    TAILQ_REMOVE(&queue, counter, queue_link);
    counter->job = WORKING;
    if (counter->lead == LEAD_WANTED)
        counter->lead = LEAD_CHECKING;
    counter->pins++;
}

static void work(void *user)
{
    struct batch *batch = user;

    state_reserve(batch->counters[0]->directory, batch->reservations, batch->count);
}

/* A batch of any size waits for the disk twice, so a fleet that returns shares the wait. */
static size_t next_batch_size(void)
{
    const struct counter *counter;
    size_t size = 0;

    TAILQ_FOREACH(counter, &queue, queue_link) {
        if (size == BATCH_MAX || strcmp(counter->directory, TAILQ_FIRST(&queue)->directory) != 0)
            break;
        size++;
    }
    return size;
}

static void batch_fill(struct batch *batch, size_t size)
{
    for (struct counter *counter = TAILQ_FIRST(&queue); batch->count < size;
         counter = TAILQ_NEXT(counter, queue_link)) {
        struct reservation *r = &batch->reservations[batch->count];

        memcpy(r->name, counter->name, sizeof r->name);
        r->instance = counter->instance;
        r->key_is_volatile = counter->key_is_volatile;
        r->key_path = counter->key_path;
        r->marks_key = counter->key_is_upstreams;
        r->known_end = counter->end;
        r->only_if_overtaken = counter->only_if_overtaken;
        /* A key that is shared with another process loses numbers often, so it starts small. */
        r->wanted = counter->only_if_overtaken ? counter->first_step : counter->step;
        batch->counters[batch->count++] = counter;
    }
}

static bool batch_start(struct error *error)
{
    size_t size = next_batch_size();
    struct batch *batch = calloc(1, sizeof *batch + size * sizeof batch->reservations[0]);

    if (!batch)
        return fail(error, "cannot save OSCORE state: out of memory");
    batch_fill(batch, size);
    batch->job = (struct job){ .work = work, .done = on_batch_done, .user = batch };
    if (!job_start(&batch->job)) {
        fail(error, "cannot save OSCORE state: %s", strerror(errno));
        free(batch);
        return false;
    }
    for (size_t i = 0; i < batch->count; i++)
        take_job(batch->counters[i]);
    running = batch;
    return true;
}

static void on_batch_done(void *user)
{
    struct batch *batch = user;
    struct reservation failed = { .ok = false };

    running = NULL;
    for (size_t i = 0; i < batch->count; i++)
        counter_finish(batch->counters[i], &batch->reservations[i]);
    free(batch);

    while (!running && !TAILQ_EMPTY(&queue) && !batch_start(&failed.error)) {
        struct counter *counter = TAILQ_FIRST(&queue);

        take_job(counter);
        counter_finish(counter, &failed);
    }
}

/* Afterwards the counter has a job, unless it has just failed. */
static void schedule(struct counter *counter, bool only_if_overtaken)
{
    struct error error;

    if (counter->job != IDLE || now_ms() < counter->retry_at_ms)
        return;
    counter->job = QUEUED;
    counter->only_if_overtaken = only_if_overtaken;
    TAILQ_INSERT_TAIL(&queue, counter, queue_link);
    if (running || batch_start(&error))
        return;
    TAILQ_REMOVE(&queue, counter, queue_link);
    counter->job = IDLE;
    counter_fail(counter, error.text);
}

struct sequence *sequence_new(const struct sequence_settings *settings,
                              const struct oscore_key *key, void (*ready)(void *user), void *user)
{
    struct sequence *sequence = calloc(1, sizeof *sequence);

    if (!sequence || !(sequence->counter = counter_get(settings, key))) {
        free(sequence);
        return NULL;
    }
    sequence->ready = ready;
    sequence->user = user;
    LIST_INSERT_HEAD(&sequence->counter->sequences, sequence, link);
    sequence_count++;
    return sequence;
}

void sequence_free(struct sequence *sequence)
{
    if (!sequence)
        return;
    LIST_REMOVE(sequence, link);
    counter_free_if_unused(sequence->counter);
    free(sequence);
    /* The loop may never run again. */
    if (--sequence_count == 0 && running)
        job_wait(&running->job);
}

enum sequence_result sequence_next(struct sequence *sequence, uint64_t *number, struct error *error)
{
    struct counter *counter = sequence->counter;

    if (counter->lead != LEAD_UNNEEDED)
        schedule(counter, true);
    else if (counter->next >= counter->refill_at)
        schedule(counter, false);
    if (counter->lead == LEAD_UNNEEDED && counter->next < counter->end) {
        *number = counter->next++;
        return SEQUENCE_OK;
    }
    if (counter->job != IDLE) {
        sequence->is_waiting = true;
        return SEQUENCE_WAIT;
    }
    fail(error, "%s: %s", counter->key_path, counter->failure ? counter->failure : "out of memory");
    return SEQUENCE_FAILED;
}

void sequence_catch_up(struct sequence *sequence)
{
    struct counter *counter = sequence->counter;

    if (counter->end == 0)
        return;
    schedule(counter, true);
    sequence->is_catching_up = counter->job != IDLE;
}

void sequence_take_lead(struct sequence *sequence)
{
    /* A job that is under way may have read the state too early, so it does not count. */
    sequence->counter->lead = LEAD_WANTED;
}
