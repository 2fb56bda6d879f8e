#include "collector/recorder/roster.h"

#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "collector/recorder/seat.h"

#define SAMPLES_KEPT 8 /* for ranks that start later */
#define DEEPEST_NESTING 64
/* A wrapper that outlives its program by this much is taken to have gone on to other work. */
#define SUCCESSION_PAUSE SECOND

static void spread_samples(struct roster *roster)
{
    clock_sample_vec *samples = &roster->samples;
    size_t known = samples->count;
    clock_sync_take(roster->sync, samples);
    for (size_t i = known; i < samples->count; i++)
        VEC_EACH (recording, roster->recordings)
            recording_add_sample(*recording, &samples->items[i]);
    if (samples->count > SAMPLES_KEPT) {
        memmove(samples->items, samples->items + samples->count - SAMPLES_KEPT,
                SAMPLES_KEPT * sizeof *samples->items);
        samples->count = SAMPLES_KEPT;
    }
}

/* Around torchrun, only the workers know which job they are. */
static void follow_job(struct roster *roster, const struct recording_setup *setup)
{
    int launched = roster->placement->world_size;
    bool as_launched =
        launched > 1 && setup->key.number == job_key_find(environ, launched, 0).number;
    if (as_launched || setup->world_size == 1)
        return;
    if (setup->key.number != roster->followed_key.number)
        roster->samples.count = 0;
    roster->followed_key = setup->key;
    clock_sync_follow(roster->sync, &setup->key, setup->rank == 0);
}

static struct recording_setup setup_for(const struct roster *roster, pid_t pid,
                                        const struct placement *placement, char *const *environment)
{
    return (struct recording_setup){
        .folder = roster->launch->folder,
        .config = &roster->launch->config,
        .window = roster->window,
        .launcher_id = roster->launcher_id,
        .key = job_key_find(environment, placement->world_size, roster->own_port),
        .rank = placement->rank,
        .world_size = placement->world_size,
        .pid = pid,
        .environment = environment,
        .launcher_epoch = roster->epoch,
        .epoch = roster->epoch};
}

static struct recording *start_recording(struct roster *roster, const struct recording_setup *setup)
{
    struct recording *recording = recording_open(setup);
    if (!recording)
        return NULL;
    VEC_EACH (sample, roster->samples)
        if (sample->hub == VEC_LAST(roster->samples).hub)
            recording_add_sample(recording, sample);
    VEC_PUSH(roster->recordings, recording);
    return recording;
}

static void forget(struct roster *roster, const struct recording *recording)
{
    VEC_KEEP(other, roster->recordings, *other != recording);
    VEC_EACH (seat, roster->seats)
        (*seat)->recording = (*seat)->recording == recording ? NULL : (*seat)->recording;
}

/* For a starting recording whose process was not the rank after all. */
static void unseat(struct roster *roster, struct seat *seat)
{
    struct recording *recording = seat->recording;
    if (!recording || !recording->is_starting)
        return;
    seat->recording = NULL;
    if (recording->reader.ring) {
        recording_assume_rank(recording, job_key_apart(recording->key));
        seat->was_used = true;
    } else {
        forget(roster, recording);
        recording_discard(recording);
    }
}

static bool is_held(const struct seat *seat)
{
    return seat->recording && !seat->recording->is_starting &&
           !recording_process_is_gone(seat->recording);
}

static bool gives_way(const struct seat *seat, const struct candidate *best)
{
    const struct recording *recording = seat->recording;
    if (!recording->is_starting || best->pid == recording->pid)
        return false;
    if (!recording->end.has_ended)
        return best->likeness > seat->likeness;
    return best->likeness >= seat->likeness ||
           (!recording_has_failed(recording) && recording_dead_for(recording) > SUCCESSION_PAUSE);
}

/* Gives the seat to its likeliest process. */
static void fill(struct roster *roster, struct seat *seat)
{
    const struct candidate *best = seat->is_launcher ? NULL : seat_best(seat);
    if (!best)
        return;
    struct recording_setup setup =
        setup_for(roster, best->pid, &seat->placement, best->environment.items);
    const struct recording *old = seat->recording;
    /* A wrapper or the script itself may have set MASTER_PORT by now. */
    bool changes_job =
        old && old->pid == best->pid && !old->reader.ring && old->key.number != setup.key.number;
    if (old && (changes_job || gives_way(seat, best)))
        unseat(roster, seat);
    if (!seat->recording || (!seat->recording->is_starting && !is_held(seat))) {
        setup.is_starting = setup.assumed = true;
        setup.follows_rank = seat->was_used;
        follow_job(roster, &setup);
        seat->recording = start_recording(roster, &setup);
        roster->any_kept |= !seat->recording; /* it has said why not */
    }
    if (seat->recording && seat->recording->pid == setup.pid)
        seat->likeness = best->likeness;
}

static struct seat *add_seat(struct roster *roster, pid_t root, const struct placement *placement)
{
    struct seat *seat = xcalloc(1, sizeof *seat);
    *seat = (struct seat){root, .placement = *placement};
    VEC_PUSH(roster->seats, seat);
    return seat;
}

void roster_start(struct roster *roster)
{
    struct seat *seat = add_seat(roster, roster->command->pid, roster->placement);
    seat_offer(seat, seat->root, LIKE_ANY_PROGRAM, environ);
    fill(roster, seat);
}

/* The nearest whose root is the process or an ancestor of it; or NULL. */
static struct seat *seat_above(const struct roster *roster, pid_t pid)
{
    for (int depth = 0; pid > 1 && depth < DEEPEST_NESTING; depth++, pid = process_parent(pid))
        for (size_t i = roster->seats.count; i--;)
            if (roster->seats.items[i]->root == pid)
                return roster->seats.items[i];
    return NULL;
}

static bool is_at(const struct seat *seat, const struct placement *placement)
{
    return !seat->is_launcher && seat->placement.rank == placement->rank &&
           seat->placement.world_size == placement->world_size;
}

static void mark_launcher(struct roster *roster, struct seat *seat)
{
    seat->is_launcher = true;
    unseat(roster, seat);
}

/* For a process that has only its variables to go by. NULL if they make it no candidate. */
static struct seat *seat_by_variables(struct roster *roster, pid_t pid, enum likeness likeness,
                                      const struct placement *placement)
{
    struct seat *outer = seat_above(roster, pid);
    if (!outer || is_held(outer))
        return NULL;
    bool is_launched =
        placement->world_size > outer->placement.world_size ||
        (placement->source == PLACED_BY_TORCHRUN && outer->placement.source != PLACED_BY_TORCHRUN);
    if (!is_launched || outer->is_told)
        return is_at(outer, placement) ? outer : NULL;
    /* A script may set RANK for itself, and then run any command. */
    bool is_guess = placement->source == PLACED_BY_HAND;
    if (is_guess && likeness < LIKE_PYTHON)
        return NULL;
    VEC_EACH (other, roster->seats)
        if (is_guess && is_at(*other, placement) && process_is_alive((*other)->root))
            return NULL;
    mark_launcher(roster, outer);
    struct seat *seat = add_seat(roster, pid, placement);
    seat->is_guess = is_guess;
    return seat;
}

/* For a process that has told its rank. */
static struct seat *seat_as_told(struct roster *roster, pid_t pid,
                                 const struct placement *placement)
{
    struct seat *outer = seat_above(roster, pid);
    /* Any other process that has the variables of that rank is then not it. */
    VEC_EACH (other, roster->seats)
        if (*other != outer && is_at(*other, placement) && (*other)->recording &&
            !(*other)->recording->end.has_ended && !(*other)->is_told)
            mark_launcher(roster, *other);
    if (outer && is_at(outer, placement))
        return outer;
    if (outer && outer->recording && outer->recording->pid == pid) {
        unseat(roster, outer);
        seat_use_up(outer);
    }
    if (outer && !outer->is_told && placement->world_size > outer->placement.world_size)
        mark_launcher(roster, outer);
    else if (outer && placement->world_size < outer->placement.world_size)
        outer->was_used = true;
    struct seat *seat = add_seat(roster, pid, placement);
    seat->is_told = true;
    return seat;
}

static struct placement placement_in(const struct channel_request *request,
                                     char *const *environment)
{
    return request->rank < 0
               ? placement_find(environment)
               : (struct placement){.rank = request->rank, .world_size = request->world_size};
}

static bool is_possible(const struct placement *placement)
{
    return placement->rank < placement->world_size && placement->world_size <= MAX_RANKS;
}

static struct seat *offer(struct roster *roster, pid_t pid, enum likeness likeness,
                          const struct channel_request *request, char *const *environment)
{
    struct placement placement = placement_in(request, environment);
    struct seat *seat = !is_possible(&placement) ? NULL
                        : request->rank >= 0     ? seat_as_told(roster, pid, &placement)
                                             : seat_by_variables(roster, pid, likeness, &placement);
    if (seat && !is_held(seat)) {
        seat_offer(seat, pid, likeness, environment);
        fill(roster, seat);
    }
    return seat;
}

void roster_greet(struct roster *roster, pid_t pid, const struct channel_request *request,
                  char *const *environment)
{
    int seen = request->flags;
    offer(roster, pid,
          seen & SAW_JOINING                   ? LIKE_JOINING
          : seen & (SAW_PYTHON_HOOK | SAW_MPI) ? LIKE_TRAINING
          : seen & SAW_PYTHON                  ? LIKE_PYTHON
                                               : LIKE_ANY_PROGRAM,
          request, environment);
}

/* A helper process that a rank starts inherits its variables, but is not that rank. */
static bool is_taken(const struct roster *roster, const struct placement *placement)
{
    VEC_EACH (recording, roster->recordings)
        if ((*recording)->reader.ring && !recording_process_is_gone(*recording) &&
            ((*recording)->rank == placement->rank ||
             (*recording)->world_size != placement->world_size))
            return true;
    return false;
}

/* CUDA or NCCL often start before the process has a process group, and so tells its rank. */
static struct recording *confirm_assumed(const struct roster *roster,
                                         const struct recording_setup *setup)
{
    VEC_EACH (recording, roster->recordings)
        if ((*recording)->pid == setup->pid && (*recording)->is_assumed &&
            (*recording)->reader.ring && !recording_process_is_gone(*recording))
            return recording_confirm(*recording, setup) ? *recording : NULL;
    return NULL;
}

/* Goes on in the file that the process has had since its start, if it can. */
static struct recording *record_in_ring(struct roster *roster, struct seat *seat,
                                        struct recording_setup *setup)
{
    struct recording *early = seat ? seat->recording : NULL;
    bool is_own = early && early->pid == setup->pid && early->is_starting && !early->reader.ring;
    setup->is_starting = setup->assumed && is_own;
    setup->follows_rank = is_own && seat->was_used;
    /* It may be a mere helper, so it must not mix with ranks that said who they are. */
    if (setup->assumed && !is_own)
        setup->key = job_key_apart(setup->key);
    struct recording *recording = is_own && recording_confirm(early, setup) ? early : NULL;
    if (!recording && seat && (is_own || !setup->assumed))
        unseat(roster, seat);
    recording = recording ? recording : start_recording(roster, setup);
    if (recording)
        recording_add_ring(recording);
    if (is_own)
        seat->recording = recording;
    return recording;
}

struct channel_reply roster_join(struct roster *roster, pid_t pid,
                                 const struct channel_request *request, char *const *environment)
{
    struct placement placement = placement_in(request, environment);
    struct channel_reply reply = {-1, placement.rank, placement.world_size};
    struct recording_setup setup = setup_for(roster, pid, &placement, environment);
    setup.assumed = request->rank < 0;
    setup.epoch = request->epoch;
    setup.clock_offset = request->clock_offset;
    setup.clock_error = request->clock_error;
    if (!is_possible(&placement) || (setup.assumed && is_taken(roster, &placement)))
        return reply;
    roster->any_joined = true;
    struct seat *seat = setup.assumed ? offer(roster, pid, LIKE_TRAINING, request, environment)
                                      : seat_as_told(roster, pid, &placement);
    if (!setup.assumed)
        follow_job(roster, &setup);
    struct recording *recording = setup.assumed ? NULL : confirm_assumed(roster, &setup);
    if (recording)
        reply.value = KEEP_RING;
    else if ((recording = record_in_ring(roster, seat, &setup)))
        reply.value = recording->memory_id;
    if (seat && !setup.assumed) {
        unseat(roster, seat);
        seat_use_up(seat);
        seat->recording = recording;
    } else if (seat && seat->recording != recording && placement.world_size == 1) {
        mark_launcher(roster, seat);
    } else if (seat && seat->recording != recording) {
        seat->was_used = true;
    }
    return reply;
}

void roster_take(struct roster *roster, pid_t pid, struct record *record)
{
    VEC_EACH (recording, roster->recordings)
        if ((*recording)->pid == pid && !(*recording)->reader.ring)
            recording_take(*recording, record);
}

static const char *why_nothing_was_captured(int seen)
{
    if (!(seen & SAW_LIBRARY))
        return "nothing was captured: the collector never ran in the command. It may be linked "
               "statically or setuid, or run in a container of its own; put ddptrace record "
               "inside.";
    if (seen & SAW_OTHER_MPI)
        return "nothing was captured: the program's MPI is neither Open MPI nor of the MPICH "
               "family.";
    if (seen & SAW_PYTHON_HOOK)
        return "nothing was captured: PyTorch was imported, but made no process group and did not "
               "train.";
    if (seen & SAW_TORCH)
        return "nothing was captured: PyTorch was loaded, but made no gloo collective, and its "
               "Python "
               "hooks did not run (python -I, -E or -S, or a replaced PYTHONPATH).";
    if (seen & SAW_MPI)
        return "nothing was captured: MPI was loaded, but no MPI_Init or collective was seen.";
    return "nothing was captured: no process was seen to use PyTorch, CUDA, or a shared MPI or "
           "NCCL library. "
           "One that clears LD_PRELOAD hides its children.";
}

static struct seat *seat_of(const struct roster *roster, const struct recording *recording)
{
    VEC_EACH (seat, roster->seats)
        if ((*seat)->recording == recording)
            return *seat;
    return NULL;
}

/* `wait_status` is NULL unless the supervisor has told it. */
static void close_recording(struct roster *roster, struct recording *recording,
                            const int *wait_status)
{
    struct seat *seat = seat_of(roster, recording);
    forget(roster, recording);
    bool never_began = recording->is_starting && !recording->reader.ring &&
                       !recording_was_killed(recording, wait_status);
    bool was_helper = seat && seat->likeness < LIKE_JOINING &&
                      (seat->is_guess || (seat->was_used && !recording->has_exception));
    if (never_began && was_helper) {
        recording_discard(recording);
        return;
    }
    if (never_began && !roster->any_joined && !recording->has_exception)
        recording_add_note(recording, why_nothing_was_captured(roster->seen_libraries));
    if (seat)
        seat_use_up(seat);
    roster->any_kept = true;
    recording_close(recording, wait_status);
}

/* How our own child ended, the supervisor will tell. A starting rank's wrapper may yet run the
 * true one. */
static bool must_wait(const struct roster *roster, const struct recording *recording)
{
    const struct seat *seat = seat_of(roster, recording);
    if (recording->reader.ring && recording->reader.ring->abandoned)
        return false;
    return recording->pid == roster->command->pid ||
           (seat && recording->is_starting &&
            (seat->root == roster->command->pid || process_is_alive(seat->root)));
}

/* The first seat stays, as the command may start more. */
static void advance_seats(struct roster *roster)
{
    size_t kept = 0;
    VEC_EACH (entry, roster->seats) {
        struct seat *seat = *entry;
        struct recording *recording = seat->recording;
        if (recording && recording->is_starting && recording->works) {
            recording_assume_rank(recording, recording->key);
            seat_use_up(seat);
        } else if (recording && recording->is_starting && recording->end.has_ended) {
            fill(roster, seat);
        }
        if (kept == 0 || seat->recording || process_is_alive(seat->root))
            roster->seats.items[kept++] = seat;
        else
            seat_free(seat);
    }
    roster->seats.count = kept;
}

int roster_advance(struct roster *roster)
{
    int64_t pause = INT32_MAX;
    spread_samples(roster);
    for (size_t i = roster->recordings.count; i--;) {
        struct recording *recording = roster->recordings.items[i];
        /* By the last look, so that all that it sent before it ended has been read. */
        if (!recording_is_over(recording) || must_wait(roster, recording)) {
            pause = min64(pause, recording_advance(recording));
            continue;
        }
        clock_sync_measure(roster->sync, PROBE_MEASURING);
        spread_samples(roster);
        close_recording(roster, recording, NULL);
    }
    advance_seats(roster);
    return (int)pause;
}

static void leave_explanation(struct roster *roster)
{
    struct recording_setup setup =
        setup_for(roster, roster->command->pid, roster->placement, environ);
    struct recording *empty = start_recording(roster, &setup);
    if (!empty)
        return;
    recording_add_note(empty, why_nothing_was_captured(roster->seen_libraries));
    close_recording(roster, empty, &roster->command->wait_status);
}

void roster_finish(struct roster *roster, bool explains)
{
    /* The events first: mpirun may kill us during the last probe. */
    VEC_EACH (recording, roster->recordings) {
        (*recording)->last_flush = 0;
        recording_advance(*recording);
    }
    advance_seats(roster);
    clock_sync_measure(roster->sync, PROBE_LEAVING);
    spread_samples(roster);
    while (roster->recordings.count) {
        struct recording *recording = VEC_LAST(roster->recordings);
        const struct seat *seat = seat_of(roster, recording);
        /* Where no process joined or failed, the wrapper's end is the rank's. */
        bool is_command = recording->pid == roster->command->pid ||
                          (seat && seat == roster->seats.items[0] && recording->is_starting &&
                           recording->end.has_ended && !recording_has_failed(recording));
        close_recording(roster, recording, is_command ? &roster->command->wait_status : NULL);
    }
    if (explains && !roster->any_kept && !roster->any_joined)
        leave_explanation(roster);
    VEC_EACH (seat, roster->seats)
        seat_free(*seat);
    VEC_FREE(roster->seats);
    VEC_FREE(roster->recordings);
    VEC_FREE(roster->samples);
}
