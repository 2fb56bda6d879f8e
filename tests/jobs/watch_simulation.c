/* Writes the rank files of a noisy data-parallel job as a recorder would, and runs watch's own code
 * on them each second of a simulated clock.
 *
 *     watch_simulation DIR [NAME=VALUE...]
 *
 * `struct settings` has the names. It prints each event after its time, and then some totals. */
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "trace/format/rank_codec.h"
#include "watch/views/lines.h"
#include "watch/views/screen.h"
#include "watch/watch.h"

#define EPOCH (INT64_C(1700000000) * SECOND)
#define FLUSH_INTERVAL (400 * MILLISECOND)
#define RANKS_ON_HOST 8
/* As in gpusim/noise.py: Pareto's law with a mean but no variance, from 2% of a step to a whole. */
#define PAUSE_SHAPE 1.5
#define SHORTEST_PAUSE 0.02

/* Times are seconds, and a rank of -1 is none. */
#define SETTINGS(X)                                                                                \
    X(ranks, 4)                                                                                    \
    X(seconds, 30)                                                                                 \
    X(seed, 1)                                                                                     \
    X(step, 0.05)                                                                                  \
    X(calls, 2) /* in a step */                                                                    \
    X(marks, 1)                                                                                    \
    X(deviation, 0.02) /* of a rank's speed from step to step, with tails of Student's t */        \
    X(correlation, 0.5)                                                                            \
    X(freedom, 4)                                                                                  \
    X(wander, 0.005)     /* the same for each rank over a minute, and for the job over ten */      \
    X(job_wander, 0.015) /* */                                                                     \
    X(pauses, 0.01)      /* their chance in a step: of a rank, of a host, and of the job */        \
    X(slow_rank, -1)     /* or -2 for all */                                                       \
    X(slow_by, 0.5)      /* as a share of a step */                                                \
    X(slow_from, 10)                                                                               \
    X(slow_until, 1e9)                                                                             \
    X(slow_every, 1) /* steps */                                                                   \
    X(stuck_rank, -1)                                                                              \
    X(stuck_from, 10)                                                                              \
    X(stuck_for, 1e6)                                                                              \
    X(hang_after, 5)                                                                               \
    X(late_rank, -1)   /* its file is brought up to date only now and then, and in mid-chunk */    \
    X(absent_rank, -1) /* it has no file */                                                        \
    X(lossy_rank, -1)  /* it loses a record each second */                                         \
    X(late_by, 5)                                                                                  \
    X(json, 0)    /* prints watch's JSON lines, and no events */                                   \
    X(columns, 0) /* draws the last screen too */                                                  \
    X(rows, 24)                                                                                    \
    X(watched, 1) /* with 0 it only writes the files, in real time */

#define AS_FIELD(name, usual) double name;
#define AS_USUAL(name, usual) usual,
#define AS_ROW(name, usual) {#name "=", &set.name},
static struct settings {
    SETTINGS(AS_FIELD)
} set = {SETTINGS(AS_USUAL)};

struct timed_record {
    int64_t known; /* when the recorder gets it */
    int kind, field_count;
    int64_t time, fields[ENTER_FIELDS];
};

struct rank {
    char *path;
    int64_t clock, flush_phase, beat;
    double level, wander;
    VEC(struct timed_record) records;
    octet_vec unwritten;
};

static struct rank *ranks;
static int rank_count;
static int64_t job_time, step_number, call_number, true_wait;
static double job_wander;
static unsigned short random_state[3];

static double uniform(void)
{
    return fmax(erand48(random_state), 1e-12);
}

static double normal(void)
{
    return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
}

static double student(void)
{
    double squares = 0;
    for (int i = 0; i < (int)set.freedom; i++)
        squares += pow(normal(), 2);
    return normal() * sqrt((floor(set.freedom) - 2) / squares);
}

static double next_level(double level, double correlation, double fresh)
{
    return correlation * level + sqrt(1 - correlation * correlation) * fresh;
}

static double pause_share(void)
{
    return uniform() < set.pauses ? fmin(SHORTEST_PAUSE * pow(uniform(), -1 / PAUSE_SHAPE), 1) : 0;
}

static int64_t in_ns(double seconds)
{
    return (int64_t)(seconds * SECOND);
}

#define ADD(rank, known, kind, time, ...)                                                          \
    VEC_PUSH((rank)->records,                                                                      \
             (struct timed_record){                                                                \
                 known, kind, COUNT_OF(((int64_t[]){__VA_ARGS__})), time, {__VA_ARGS__}})

static double own_time(int index, double shared_pause)
{
    struct rank *rank = &ranks[index];
    double now = (double)job_time / SECOND;
    rank->level = next_level(rank->level, set.correlation, student());
    rank->wander = next_level(rank->wander, exp(-set.step / 60), normal());
    bool is_slow = (index == set.slow_rank || set.slow_rank == -2) && now >= set.slow_from &&
                   now < set.slow_until && step_number % (int64_t)set.slow_every == 0;
    double share = exp(fmin(set.deviation * rank->level, 1) + set.wander * rank->wander +
                       set.job_wander * job_wander) +
                   pause_share() + shared_pause + is_slow * set.slow_by;
    if (index == set.stuck_rank && now >= set.stuck_from) {
        set.stuck_rank = -1;
        share += set.stuck_for / set.step;
    }
    return share * set.step;
}

/* Each rank computes, and then all make their allreduces, which take 1% of a step. */
static void make_step(void)
{
    int64_t *starts = xcalloc(rank_count, sizeof *starts), last = 0, calls = (int64_t)set.calls;
    job_wander = next_level(job_wander, exp(-set.step / 600), normal());
    double job_pause = pause_share(), host_pause = 0;
    for (int i = 0; i < rank_count; i++) {
        host_pause = i % RANKS_ON_HOST ? host_pause : pause_share();
        starts[i] = job_time + in_ns(own_time(i, job_pause + host_pause));
        last = max64(last, starts[i]);
    }
    int64_t transfer = in_ns(set.step * 0.01 * exp(0.1 * normal()) / set.calls);
    int64_t end = last + calls * transfer + in_ns(set.step / 1000);
    for (int i = 0; i < rank_count; i++) {
        true_wait += last - starts[i];
        for (int64_t call = 0; call < calls; call++) {
            int64_t start = call ? last + call * transfer : starts[i], id = call_number + call;
            int64_t left = last + (call + 1) * transfer;
            ADD(&ranks[i], start, RECORD_ENTER, start, id + 1, 0, id, OP_ALLREDUCE, 4096 << call,
                -1, CALL_SYNCHRONISES | CALL_BLOCKS_HOST, 1);
            ADD(&ranks[i], left, RECORD_EXIT, left, id + 1, 0);
        }
        if (set.marks)
            ADD(&ranks[i], end, RECORD_STEP, job_time, end - job_time, step_number);
    }
    job_time = end;
    call_number += calls;
    step_number++;
    free(starts);
}

static void open_rank(int index, const char *folder, struct chunk_builder *chunk)
{
    struct rank *rank = &ranks[index];
    *rank = (struct rank){xformat("%s/job%.0f-rank%d.ddpt", folder, set.seed, index),
                          EPOCH + in_ns(set.seed * 1e5) + (index ? in_ns(uniform() - 0.5) : 0),
                          .flush_phase = (int64_t)(uniform() * FLUSH_INTERVAL), .wander = normal()};
    char *identity = xformat("{\"rank\":%d,\"world_size\":%d,\"job\":\"job%.0f\",\"job_is_unique\":"
                             "true,\"launcher\":\"%d\",\"host\":\"node%d\"}",
                             index, rank_count, set.seed, index, index / RANKS_ON_HOST);
    char *members = xformat("0-%d", rank_count - 1);
    chunk_add(chunk, &(struct record){RECORD_IDENTITY, rank->clock, .text = identity,
                                      .text_length = strlen(identity)});
    chunk_add(chunk, &(struct record){RECORD_GROUP,
                                      rank->clock,
                                      GROUP_FIELDS,
                                      {0, BACKEND_MPI, rank_count},
                                      members,
                                      strlen(members)});
    rank_header_append(&rank->unwritten);
    chunk_pack(chunk, CHUNK_HOLDS_DEFINITIONS, &rank->unwritten);
    chunk_clear(chunk);
    free(identity);
    free(members);
}

static void pack_records(struct rank *rank, int64_t until, bool ends, struct chunk_builder *chunk)
{
    for (; rank->beat <= until; rank->beat += SECOND) {
        ADD(rank, rank->beat, RECORD_HEARTBEAT, rank->beat, 0);
        if (rank - ranks == set.lossy_rank)
            ADD(rank, rank->beat, RECORD_LOSS, rank->beat, 1, LOSS_WRITE_FAILED);
        ADD(rank, rank->beat, RECORD_PROBE, rank->beat, rank->clock - ranks->clock, 5 * MICROSECOND,
            1);
    }
    if (ends)
        ADD(rank, until, RECORD_END, until, END_EXITED, 0);
    VEC_EACH (timed, rank->records) {
        struct record record = {timed->kind, timed->time + rank->clock,
                                .field_count = timed->field_count};
        memcpy(record.fields, timed->fields, sizeof timed->fields);
        if (timed->known <= until)
            chunk_add(chunk, &record);
    }
    VEC_KEEP(timed, rank->records, timed->known > until);
    if (chunk->record_count)
        chunk_pack(chunk, 0, &rank->unwritten);
    chunk_clear(chunk);
}

static void write_out(struct rank *rank, size_t held_back)
{
    octet_vec *bytes = &rank->unwritten;
    if (bytes->count <= held_back || rank - ranks == set.absent_rank)
        return;
    size_t count = bytes->count - held_back;
    int file = open(rank->path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (file < 0 || write(file, bytes->items, count) != (ssize_t)count || close(file) != 0) {
        perror(rank->path);
        exit(1);
    }
    memmove(bytes->items, bytes->items + count, held_back);
    bytes->count = held_back;
}

static void record_until(int64_t now, bool ends, struct chunk_builder *chunk)
{
    while (job_time <= now && !ends)
        make_step();
    for (struct rank *rank = ranks; rank < ranks + rank_count; rank++) {
        bool is_late = rank - ranks == set.late_rank && !ends;
        int64_t flushed = now - (now + rank->flush_phase) % FLUSH_INTERVAL;
        pack_records(rank, ends ? max64(now, min64(job_time, now + 60 * SECOND)) : flushed, ends,
                     chunk);
        if (!is_late || now / SECOND % (int64_t)set.late_by == 1)
            write_out(rank, is_late ? 7 : 0);
    }
}

static bool take_setting(const char *word)
{
    const struct {
        const char *name;
        double *value;
    } rows[] = {SETTINGS(AS_ROW)};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (text_starts(text_of(word), rows[i].name)) {
            *rows[i].value = strtod(word + strlen(rows[i].name), NULL);
            return true;
        }
    }
    return false;
}

static void print_totals(const struct watch *watch, int64_t processor_time)
{
    int64_t wait = 0, caused = 0;
    VEC_EACH (rank, watch->state.ranks) {
        wait += rank->wait;
        caused += rank->caused_wait;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"windows\":%zu,\"true_wait\":%" PRId64 ",\"wait\":%" PRId64
           ",\"caused_wait\":%" PRId64 ",\"cpu_ns\":%" PRId64 ",\"peak_kb\":%ld}\n",
           watch->windows.confirmer.windows, true_wait, wait, caused, processor_time,
           usage.ru_maxrss);
}

int main(int argc, char **argv)
{
    bool is_understood = argc > 1;
    for (int i = 2; i < argc; i++)
        is_understood &= take_setting(argv[i]);
    if (!is_understood)
        return 2;
    tune_allocator();
    memcpy(random_state, &(uint64_t){hash_number(HASH_SEED, (uint64_t)set.seed)},
           sizeof random_state);
    rank_count = (int)set.ranks;
    ranks = xcalloc(rank_count, sizeof *ranks);
    static struct chunk_builder chunk;
    for (int i = 0; i < rank_count; i++)
        open_rank(i, argv[1], &chunk);
    struct watch watch = {{in_ns(set.hang_after), UNKNOWN, .is_unhurried = true},
                          .folder = {argv[1], .recent = 60 * SECOND}};
    struct screen screen = {(int)set.columns, (int)set.rows, .in_unicode = true};
    int64_t processor_time = 0, begun = monotonic_ns(), end = in_ns(set.seconds);
    for (int64_t now = SECOND; now <= end + SECOND; now += SECOND) {
        record_until(now, now > end, &chunk);
        if (!set.watched) {
            usleep((useconds_t)(max64(begun + now - monotonic_ns(), 0) / MICROSECOND));
            continue;
        }
        processor_time -= clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        watch_refresh(&watch, now);
        processor_time += clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        screen_take_events(&screen, &watch.state);
        if (set.json)
            lines_write_json(stdout, &watch.state);
        VEC_EACH (event, watch.state.events)
            if (!set.json)
                printf("%" PRId64 " %s %s\n", now / SECOND, watch_event_name(event->kind),
                       event->text);
        if (set.columns && now == end) {
            screen_draw(stdout, &screen, &watch.state);
            puts("\f");
        }
    }
    print_totals(&watch, processor_time);
    string_vec_free(&screen.events);
    watch_free(&watch);
    return 0;
}
