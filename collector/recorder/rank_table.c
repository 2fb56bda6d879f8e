#include "collector/recorder/rank_table.h"

#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "collector/recorder/recording_end.h"
#include "collector/recorder/slot.h"

#define SAMPLES_KEPT 8 /* for ranks that start later */
#define DEEPEST_NESTING 64
/* A wrapper that outlives its program by this much is taken to have gone on to other work. */
#define SUCCESSION_PAUSE SECOND

static void spread_samples(struct rank_table *table)
{
    clock_sample_vec *samples = &table->samples;
    size_t known = samples->count;
    clock_sync_take(table->sync, samples);
    for (size_t i = known; i < samples->count; i++)
        VEC_EACH (recording, table->recordings)
            recording_add_sample(*recording, &samples->items[i]);
    if (samples->count > SAMPLES_KEPT) {
        memmove(samples->items, samples->items + samples->count - SAMPLES_KEPT,
                SAMPLES_KEPT * sizeof *samples->items);
        samples->count = SAMPLES_KEPT;
    }
}

/* Around torchrun, only the workers know which job they are. */
static void follow_job(struct rank_table *table, const struct recording_setup *setup)
{
    int launched = table->placement->world_size;
    bool as_launched =
        launched > 1 && setup->key.number == job_key_find(environ, launched, 0).number;
    if (as_launched || setup->world_size == 1)
        return;
    if (setup->key.number != table->followed_key.number)
        table->samples.count = 0;
    table->followed_key = setup->key;
    clock_sync_follow(table->sync, &setup->key, setup->rank == 0);
}

static struct recording_setup setup_for(const struct rank_table *table, pid_t pid,
                                        const struct placement *placement, char *const *environment)
{
    return (struct recording_setup){
        .folder = table->launch->folder,
        .config = &table->launch->config,
        .window = table->window,
        .launcher_id = table->launcher_id,
        .key = job_key_find(environment, placement->world_size, table->own_port),
        .rank = placement->rank,
        .world_size = placement->world_size,
        .pid = pid,
        .environment = environment,
        .launcher_epoch = table->epoch,
        .epoch = table->epoch};
}

static struct recording *start_recording(struct rank_table *table,
                                         const struct recording_setup *setup)
{
    struct recording *recording = recording_open(setup);
    if (!recording)
        return NULL;
    VEC_EACH (sample, table->samples)
        if (sample->hub == VEC_LAST(table->samples).hub)
            recording_add_sample(recording, sample);
    VEC_PUSH(table->recordings, recording);
    return recording;
}

static void forget(struct rank_table *table, const struct recording *recording)
{
    VEC_KEEP(other, table->recordings, *other != recording);
    VEC_EACH (slot, table->slots)
        (*slot)->recording = (*slot)->recording == recording ? NULL : (*slot)->recording;
}

/* For a starting recording whose process was not the rank after all. */
static void vacate(struct rank_table *table, struct slot *slot)
{
    struct recording *recording = slot->recording;
    if (!recording || !recording->is_starting)
        return;
    slot->recording = NULL;
    if (recording->reader.ring) {
        recording_assume_rank(recording, job_key_apart(recording->key));
        slot->was_used = true;
    } else {
        forget(table, recording);
        recording_discard(recording);
    }
}

static bool is_held(const struct slot *slot)
{
    return slot->recording && !slot->recording->is_starting &&
           !recording_process_is_gone(slot->recording);
}

static bool gives_way(const struct slot *slot, const struct candidate *best)
{
    const struct recording *recording = slot->recording;
    if (!recording->is_starting || best->pid == recording->pid)
        return false;
    if (!recording->end.has_ended)
        return best->likeness > slot->likeness;
    return best->likeness >= slot->likeness ||
           (!recording_has_failed(recording) && recording_dead_for(recording) > SUCCESSION_PAUSE);
}

/* Gives the slot to its likeliest process. */
static void fill(struct rank_table *table, struct slot *slot)
{
    const struct candidate *best = slot->is_launcher ? NULL : slot_best(slot);
    if (!best)
        return;
    struct recording_setup setup =
        setup_for(table, best->pid, &slot->placement, best->environment.items);
    const struct recording *old = slot->recording;
    /* A wrapper or the script itself may have set MASTER_PORT by now. */
    bool changes_job =
        old && old->pid == best->pid && !old->reader.ring && old->key.number != setup.key.number;
    if (old && (changes_job || gives_way(slot, best)))
        vacate(table, slot);
    if (!slot->recording || (!slot->recording->is_starting && !is_held(slot))) {
        setup.is_starting = setup.assumed = true;
        setup.follows_rank = slot->was_used;
        follow_job(table, &setup);
        slot->recording = start_recording(table, &setup);
        table->any_kept |= !slot->recording; /* it has said why not */
    }
    if (slot->recording && slot->recording->pid == setup.pid)
        slot->likeness = best->likeness;
}

static struct slot *add_slot(struct rank_table *table, pid_t root,
                             const struct placement *placement)
{
    struct slot *slot = xcalloc(1, sizeof *slot);
    *slot = (struct slot){root, .placement = *placement};
    VEC_PUSH(table->slots, slot);
    return slot;
}

void rank_table_start(struct rank_table *table)
{
    struct slot *slot = add_slot(table, table->command->pid, table->placement);
    slot_offer(slot, slot->root, LIKE_ANY_PROGRAM, environ);
    fill(table, slot);
}

/* The nearest whose root is the process or an ancestor of it; or NULL. */
static struct slot *slot_above(const struct rank_table *table, pid_t pid)
{
    for (int depth = 0; pid > 1 && depth < DEEPEST_NESTING; depth++, pid = process_parent(pid))
        for (size_t i = table->slots.count; i--;)
            if (table->slots.items[i]->root == pid)
                return table->slots.items[i];
    return NULL;
}

static bool is_at(const struct slot *slot, const struct placement *placement)
{
    return !slot->is_launcher && slot->placement.rank == placement->rank &&
           slot->placement.world_size == placement->world_size;
}

static void mark_launcher(struct rank_table *table, struct slot *slot)
{
    slot->is_launcher = true;
    vacate(table, slot);
}

/* For a process that has only its variables to go by. NULL if they make it no candidate. */
static struct slot *slot_by_variables(struct rank_table *table, pid_t pid, enum likeness likeness,
                                      const struct placement *placement)
{
    struct slot *outer = slot_above(table, pid);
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
    VEC_EACH (other, table->slots)
        if (is_guess && is_at(*other, placement) && process_is_alive((*other)->root))
            return NULL;
    mark_launcher(table, outer);
    struct slot *slot = add_slot(table, pid, placement);
    slot->is_guess = is_guess;
    return slot;
}

/* For a process that has told its rank. */
static struct slot *slot_as_told(struct rank_table *table, pid_t pid,
                                 const struct placement *placement)
{
    struct slot *outer = slot_above(table, pid);
    /* Any other process that has the variables of that rank is then not it. */
    VEC_EACH (other, table->slots)
        if (*other != outer && is_at(*other, placement) && (*other)->recording &&
            !(*other)->recording->end.has_ended && !(*other)->is_told)
            mark_launcher(table, *other);
    if (outer && is_at(outer, placement))
        return outer;
    /* A daemon starts the ranks for srun, so they do not descend from it. */
    struct slot *first = table->slots.count ? table->slots.items[0] : NULL;
    if (!outer && first && first->placement.world_size == 1 && placement->world_size > 1)
        mark_launcher(table, first);
    if (outer && outer->recording && outer->recording->pid == pid) {
        vacate(table, outer);
        slot_use_up(outer);
    }
    if (outer && !outer->is_told && placement->world_size > outer->placement.world_size)
        mark_launcher(table, outer);
    else if (outer && placement->world_size < outer->placement.world_size)
        outer->was_used = true;
    struct slot *slot = add_slot(table, pid, placement);
    slot->is_told = true;
    return slot;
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

static struct slot *offer(struct rank_table *table, pid_t pid, enum likeness likeness,
                          const struct channel_request *request, char *const *environment)
{
    struct placement placement = placement_in(request, environment);
    struct slot *slot = !is_possible(&placement) ? NULL
                        : request->rank >= 0     ? slot_as_told(table, pid, &placement)
                                             : slot_by_variables(table, pid, likeness, &placement);
    if (slot && !is_held(slot)) {
        slot_offer(slot, pid, likeness, environment);
        fill(table, slot);
    }
    return slot;
}

void rank_table_greet(struct rank_table *table, pid_t pid, const struct channel_request *request,
                      char *const *environment)
{
    int seen = request->flags;
    offer(table, pid,
          seen & SAW_JOINING                   ? LIKE_JOINING
          : seen & (SAW_PYTHON_HOOK | SAW_MPI) ? LIKE_TRAINING
          : seen & SAW_PYTHON                  ? LIKE_PYTHON
                                               : LIKE_ANY_PROGRAM,
          request, environment);
}

/* A helper process that a rank starts inherits its variables, but is not that rank. */
static bool is_taken(const struct rank_table *table, const struct placement *placement)
{
    VEC_EACH (recording, table->recordings)
        if ((*recording)->reader.ring && !recording_process_is_gone(*recording) &&
            ((*recording)->rank == placement->rank ||
             (*recording)->world_size != placement->world_size))
            return true;
    return false;
}

/* CUDA or NCCL often start before the process has a process group, and so tells its rank. */
static struct recording *confirm_assumed(const struct rank_table *table,
                                         const struct recording_setup *setup)
{
    VEC_EACH (recording, table->recordings)
        if ((*recording)->pid == setup->pid && (*recording)->is_assumed &&
            (*recording)->reader.ring && !recording_process_is_gone(*recording))
            return recording_confirm(*recording, setup) ? *recording : NULL;
    return NULL;
}

/* Goes on in the file that the process has had since its start, if it can. */
static struct recording *record_in_ring(struct rank_table *table, struct slot *slot,
                                        struct recording_setup *setup)
{
    struct recording *early = slot ? slot->recording : NULL;
    bool is_own = early && early->pid == setup->pid && early->is_starting && !early->reader.ring;
    setup->is_starting = setup->assumed && is_own;
    setup->follows_rank = is_own && slot->was_used;
    /* It may be a mere helper, so it must not mix with ranks that said who they are. */
    if (setup->assumed && !is_own)
        setup->key = job_key_apart(setup->key);
    struct recording *recording = is_own && recording_confirm(early, setup) ? early : NULL;
    if (!recording && slot && (is_own || !setup->assumed))
        vacate(table, slot);
    recording = recording ? recording : start_recording(table, setup);
    if (recording)
        recording_add_ring(recording);
    if (is_own)
        slot->recording = recording;
    return recording;
}

struct channel_reply rank_table_join(struct rank_table *table, pid_t pid,
                                     const struct channel_request *request,
                                     char *const *environment)
{
    struct placement placement = placement_in(request, environment);
    struct channel_reply reply = {-1, placement.rank, placement.world_size};
    struct recording_setup setup = setup_for(table, pid, &placement, environment);
    setup.assumed = request->rank < 0;
    setup.epoch = request->epoch;
    setup.clock_offset = request->clock_offset;
    setup.clock_error = request->clock_error;
    if (!is_possible(&placement) || (setup.assumed && is_taken(table, &placement)))
        return reply;
    table->any_joined = true;
    struct slot *slot = setup.assumed ? offer(table, pid, LIKE_TRAINING, request, environment)
                                      : slot_as_told(table, pid, &placement);
    if (!setup.assumed)
        follow_job(table, &setup);
    struct recording *recording = setup.assumed ? NULL : confirm_assumed(table, &setup);
    if (recording)
        reply.value = KEEP_RING;
    else if ((recording = record_in_ring(table, slot, &setup)))
        reply.value = recording->memory_id;
    if (slot && !setup.assumed) {
        vacate(table, slot);
        slot_use_up(slot);
        slot->recording = recording;
    } else if (slot && slot->recording != recording && placement.world_size == 1) {
        mark_launcher(table, slot);
    } else if (slot && slot->recording != recording) {
        slot->was_used = true;
    }
    return reply;
}

void rank_table_take(struct rank_table *table, pid_t pid, struct record *record)
{
    VEC_EACH (recording, table->recordings)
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

static struct slot *slot_of(const struct rank_table *table, const struct recording *recording)
{
    VEC_EACH (slot, table->slots)
        if ((*slot)->recording == recording)
            return *slot;
    return NULL;
}

/* `wait_status` is NULL unless the supervisor has told it. */
static void close_recording(struct rank_table *table, struct recording *recording,
                            const int *wait_status)
{
    struct slot *slot = slot_of(table, recording);
    forget(table, recording);
    bool never_began = recording->is_starting && !recording->reader.ring &&
                       !recording_was_killed(recording, wait_status);
    bool was_helper = slot && slot->likeness < LIKE_JOINING &&
                      (slot->is_guess || (slot->was_used && !recording->has_exception));
    if (never_began && was_helper) {
        recording_discard(recording);
        return;
    }
    if (never_began && !table->any_joined && !recording->has_exception && !recording->is_in_setup)
        recording_add_note(recording, why_nothing_was_captured(table->seen_libraries));
    if (slot)
        slot_use_up(slot);
    table->any_kept = true;
    recording_close(recording, wait_status);
}

/* How our own child ended, the supervisor will tell. A starting rank's wrapper may yet run the
 * true one. */
static bool must_wait(const struct rank_table *table, const struct recording *recording)
{
    const struct slot *slot = slot_of(table, recording);
    if (recording->reader.ring && recording->reader.ring->abandoned)
        return false;
    return recording->pid == table->command->pid ||
           (slot && recording->is_starting &&
            (slot->root == table->command->pid || process_is_alive(slot->root)));
}

/* The first slot stays, as the command may start more. */
static void advance_slots(struct rank_table *table)
{
    size_t kept = 0;
    VEC_EACH (entry, table->slots) {
        struct slot *slot = *entry;
        struct recording *recording = slot->recording;
        if (recording && recording->is_starting && recording->works) {
            recording_assume_rank(recording, recording->key);
            slot_use_up(slot);
        } else if (recording && recording->is_starting && recording->end.has_ended) {
            fill(table, slot);
        }
        if (kept == 0 || slot->recording || process_is_alive(slot->root))
            table->slots.items[kept++] = slot;
        else
            slot_free(slot);
    }
    table->slots.count = kept;
}

int rank_table_advance(struct rank_table *table)
{
    int64_t pause = INT32_MAX;
    spread_samples(table);
    for (size_t i = table->recordings.count; i--;) {
        struct recording *recording = table->recordings.items[i];
        /* By the last look, so that all that it sent before it ended has been read. */
        if (!recording_is_over(recording) || must_wait(table, recording)) {
            pause = min64(pause, recording_advance(recording));
            continue;
        }
        clock_sync_measure(table->sync, PROBE_MEASURING);
        spread_samples(table);
        close_recording(table, recording, NULL);
    }
    advance_slots(table);
    return (int)pause;
}

bool rank_table_has_other_ranks(const struct rank_table *table)
{
    VEC_EACH (recording, table->recordings)
        if ((*recording)->pid != table->command->pid && (*recording)->reader.ring &&
            !(*recording)->is_assumed && !recording_is_over(*recording))
            return true;
    return false;
}

static void leave_explanation(struct rank_table *table)
{
    struct recording_setup setup = setup_for(table, table->command->pid, table->placement, environ);
    struct recording *empty = start_recording(table, &setup);
    if (!empty)
        return;
    recording_add_note(empty, why_nothing_was_captured(table->seen_libraries));
    close_recording(table, empty, &table->command->wait_status);
}

void rank_table_finish(struct rank_table *table, bool explains)
{
    /* The events first: mpirun may kill us during the last probe. */
    VEC_EACH (recording, table->recordings) {
        (*recording)->last_flush = 0;
        recording_advance(*recording);
    }
    advance_slots(table);
    clock_sync_measure(table->sync, PROBE_LEAVING);
    spread_samples(table);
    while (table->recordings.count) {
        struct recording *recording = VEC_LAST(table->recordings);
        const struct slot *slot = slot_of(table, recording);
        /* Where no process joined or failed, the wrapper's end is the rank's. */
        bool is_command = recording->pid == table->command->pid ||
                          (slot && slot == table->slots.items[0] && recording->is_starting &&
                           recording->end.has_ended && !recording_has_failed(recording));
        close_recording(table, recording, is_command ? &table->command->wait_status : NULL);
    }
    if (explains && !table->any_kept && !table->any_joined)
        leave_explanation(table);
    VEC_EACH (slot, table->slots)
        slot_free(*slot);
    VEC_FREE(table->slots);
    VEC_FREE(table->recordings);
    VEC_FREE(table->samples);
}
