#include "trace/ddpt/rank_life.h"

#include <inttypes.h>
#include <signal.h>

#include "base/error.h"
#include "trace/ddpt/copies.h"

#define MOST_OPEN_SETUPS 64
#define MOST_SIGNAL 127

static struct text as_key(const int64_t *number)
{
    return (struct text){(const char *)number, sizeof *number};
}

static void clear_setup(struct open_setup *setup)
{
    VEC_FREE(setup->members);
    *setup = final_state_empty().setup;
}

static void forget_exception(struct failure *failure)
{
    free(failure->exception);
    free(failure->message);
    failure->exception = failure->message = NULL;
    failure->traceback = NO_FRAME;
    failure->time = UNKNOWN;
}

static int64_t next_id(struct rank_life *life, const int64_t *fields)
{
    const int64_t *key = &fields[SETUP_KEY];
    size_t index = names_intern(&life->keys, as_key(key));
    if (index == life->key_counts.count)
        VEC_PUSH(life->key_counts, 0);
    int64_t count = life->key_counts.items[index]++;
    count = fields[SETUP_ORDINAL] > 0 ? fields[SETUP_ORDINAL] - 1 : count;
    return (int64_t)hash_bytes(HASH_SEED + (uint64_t)*key, &count, sizeof count);
}

static void read_members(struct open_setup *setup, const struct record *record, int world_size)
{
    int_vec *members = &setup->members;
    bool is_list = rank_list_parse((struct text){record->text, record->text_length}, members);
    VEC_SORT(*members, compare_int);
    if (!is_list || members->count != (size_t)setup->size ||
        (members->count && VEC_LAST(*members) >= world_size))
        VEC_FREE(*members);
}

static void take_entry(struct rank_life *life, const struct record *record)
{
    const int64_t *fields = record->fields;
    struct rank_summary *summary = life->events->summary;
    size_t known = names_count(&life->calls);
    /* Each part of a recording repeats the definitions. */
    if (names_intern(&life->calls, as_key(&fields[SETUP_CALL])) < known)
        return;
    bool joins = fields[SETUP_KIND] == SETUP_JOIN;
    struct open_setup setup = {
        joins ? SETUP_JOIN : SETUP_GROUP, record->time, UNKNOWN, next_id(life, fields),
        .size = joins ? summary->world_size
                      : (int)min64(max64(fields[SETUP_SIZE], 0), summary->world_size)};
    VEC_PUSH(summary->final.setups, setup.id);
    life->is_joining |= joins;
    clear_setup(&life->failed);
    if (life->open.count == MOST_OPEN_SETUPS)
        return;
    if (!rank_events_lists_world(life->events, record))
        read_members(&setup, record, summary->world_size);
    VEC_PUSH(life->open, (struct entered_setup){fields[SETUP_CALL], setup});
}

static void draw_setup(struct rank_life *life, const struct open_setup *setup, int64_t end,
                       bool completed)
{
    if (!life->events->for_timeline || setup->entered < life->window_start)
        return;
    struct trace_event event =
        rank_events_slice("ddptrace.rank", setup->entered, max64(end - setup->entered, 0));
    event.name = text_of(setup->kind == SETUP_JOIN ? "joining the job" : "making a group");
    event.thread = text_of("set-up");
    event.args = completed ? (struct text){0} : text_of("{\"completed\":false}");
    rank_events_emit(life->events, &event);
}

static void take_exit(struct rank_life *life, const struct record *record)
{
    bool failed = record->fields[SETUP_END_FAILED];
    VEC_EACH (entered, life->open) {
        if (entered->call != record->fields[SETUP_END_CALL])
            continue;
        if (failed)
            draw_setup(life, &entered->setup, record->time, false);
        life->is_joining &= failed || entered->setup.kind != SETUP_JOIN;
        if (failed && (!life->failed.kind || entered->setup.kind == SETUP_JOIN)) {
            clear_setup(&life->failed);
            life->failed = entered->setup;
            life->failed.failed_at = record->time;
        } else {
            VEC_FREE(entered->setup.members);
        }
    }
    VEC_KEEP(entered, life->open, entered->call != record->fields[SETUP_END_CALL]);
}

/* False if no whole piece is left. */
static bool next_piece(struct text *rest, struct text *piece)
{
    const char *end = rest->length ? memchr(rest->bytes, 0, rest->length) : NULL;
    if (!end)
        return false;
    *piece = (struct text){rest->bytes, (size_t)(end - rest->bytes)};
    *rest = text_after(*rest, piece->length + 1);
    return true;
}

static void take_exception(struct rank_life *life, const struct record *record)
{
    struct rank_summary *summary = life->events->summary;
    struct failure *failure = &summary->final.failure;
    struct text rest = {record->text,
                        (size_t)min64((int64_t)record->text_length, LONGEST_EXCEPTION)};
    struct text type, message, line;
    if (!next_piece(&rest, &type) || !next_piece(&rest, &message))
        return;
    forget_exception(failure);
    failure->time = record->time;
    failure->exception = make_printable(xstrndup(type.bytes, type.length));
    failure->message = make_printable(xstrndup(message.bytes, message.length));
    for (struct location place; next_piece(&rest, &place.file) &&
                                next_piece(&rest, &place.function) && next_piece(&rest, &line);) {
        place.line = (int)min64(max64(text_to_int(line), 0), INT32_MAX);
        failure->traceback = stacks_add_frame(&summary->stacks, failure->traceback, place);
    }
}

static void take_end(struct rank_life *life, const struct record *record)
{
    struct rank_summary *summary = life->events->summary;
    struct final_state *final = &summary->final;
    int64_t how = record->fields[END_HOW], code = record->fields[END_CODE];
    final->time = record->time;
    final->has_end = how != END_LEFT;
    final->exited_cleanly = how == END_EXITED && code == 0;
    final->failure.signal = how == END_SIGNALLED ? (int)min64(max64(code, 0), MOST_SIGNAL) : 0;
    final->failure.exit_status = how == END_EXITED ? (int)min64(max64(code, 0), UINT8_MAX) : 0;
    final->failure.is_out_of_memory =
        final->failure.signal == SIGKILL && record->fields[END_OUT_OF_MEMORY];
    free(summary->ending);
    summary->ending = final->failure.is_out_of_memory ? xstrdup("killed for lack of memory")
                      : how == END_EXITED             ? xformat("exit status %" PRId64, code)
                      : how == END_SIGNALLED          ? xformat("killed by signal %" PRId64, code)
                      : how == END_LEFT ? xstrdup("still running when its recording stopped")
                                        : xstrdup("killed, or ended by _exit");
    struct line args = {.length = 0};
    rank_events_instant(life->events, "end", record->time,
                        line_add(&args, "{\"how\":\"%s\"}", summary->ending));
}

void rank_life_take(struct rank_life *life, const struct record *record)
{
    if (record->kind == RECORD_SETUP)
        take_entry(life, record);
    else if (record->kind == RECORD_SETUP_END)
        take_exit(life, record);
    else if (record->kind == RECORD_EXCEPTION)
        take_exception(life, record);
    else
        take_end(life, record);
}

/* Joining says the most. After that, the innermost call whose members are known. */
static struct open_setup *telling_setup(struct rank_life *life)
{
    struct open_setup *best = NULL;
    VEC_EACH (entered, life->open) {
        struct open_setup *setup = &entered->setup;
        bool has_members = setup->members.count || setup->size == life->events->summary->world_size;
        if (!best || (best->kind != SETUP_JOIN && has_members))
            best = setup;
    }
    return best                                                            ? best
           : life->failed.kind && life->failed.failed_at > life->last_step ? &life->failed
                                                                           : NULL;
}

static void finish_failure(struct rank_life *life, string_vec *warnings)
{
    struct rank_summary *summary = life->events->summary;
    struct final_state *final = &summary->final;
    struct failure *failure = &final->failure;
    bool ended_badly = failure->signal || failure->exit_status;
    /* The job may have caught it after all. */
    if (final->exited_cleanly || life->last_step > failure->time)
        forget_exception(failure);
    if (final->has_end && !final->exited_cleanly && !failure->exception)
        failure->time = final->time;
    if (ended_badly || (summary->ending && !final->has_end))
        WARN(warnings, "%s: rank %d " ENDED_BADLY_WARNING ": %s.", summary_path(summary),
             summary->rank, summary->ending);
}

void rank_life_finish(struct rank_life *life, string_vec *warnings)
{
    struct rank_summary *summary = life->events->summary;
    struct final_state *final = &summary->final;
    struct open_setup *setup = telling_setup(life);
    if (setup) {
        if (setup->failed_at == UNKNOWN)
            draw_setup(life, setup, final->time, false);
        final->setup = *setup;
        final->setup.members = VEC_COPY(setup->members);
    }
    final->never_joined =
        summary->world_size > 1 &&
        (life->is_joining || (life->is_starting && !life->last_step && !summary->groups.count));
    VEC_SORT(final->setups, compare_int64);
    finish_failure(life, warnings);
}

void rank_life_free(struct rank_life *life)
{
    VEC_EACH (entered, life->open)
        VEC_FREE(entered->setup.members);
    VEC_FREE(life->open);
    VEC_FREE(life->failed.members);
    VEC_FREE(life->key_counts);
    names_free(&life->calls);
    names_free(&life->keys);
}
