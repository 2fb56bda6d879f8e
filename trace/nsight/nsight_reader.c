/* Reads the SQLite exports of Nsight Systems. */
#include <unistd.h>

#include "base/input.h"
#include "trace/kineto/profiler_ops.h"
#include "trace/nsight/database.h"
#include "trace/nsight/export_cache.h"
#include "trace/nsight/export_ranks.h"
#include "trace/nsight/nccl_calls.h"
#include "trace/nsight/rank_numbers.h"
#include "trace/nsight/report_files.h"
#include "trace/reader.h"

static bool claims(const char *path, struct text head)
{
    return database_recognizes(head) ? export_may_be_in(path)
                                     : report_file_is(path, head) || string_ends(path, ".sqlite");
}

/* The profiler's code names a group after its communicator, and knows no more of it. */
static void note_own_indices(struct rank_summary *summary, const struct process *process,
                             bool is_one_device)
{
    struct names names = {0};
    int_vec indices = {0};
    VEC_EACH (membership, process->communicators)
        if (names_intern(&names, text_of(nccl_communicator_name(membership->id).text)) ==
            indices.count)
            VEC_PUSH(indices, membership->index);
    VEC_EACH (group, summary->groups) {
        const char *space = strrchr(group->name, ' ');
        size_t index =
            space && !is_one_device ? names_find(&names, text_of(space + 1)) : NO_SUCH_NAME;
        group->own_index = index < indices.count ? indices.items[index] : -1;
    }
    names_free(&names);
    VEC_FREE(indices);
}

/* All that shows of an MPI rank with no GPU is its calls. It computes between them. */
static void fill_compute(struct rank_summary *summary)
{
    interval_set calls = {0};
    VEC_EACH (call, summary->calls)
        intervals_add(&calls, call->start, call->end);
    VEC_EACH (call, summary->p2p)
        intervals_add(&calls, call->start, call->end);
    VEC_EACH (wait, summary->unexplained)
        intervals_add(&calls, wait->start, wait->end);
    intervals_normalise(&calls);
    intervals_add_gaps(&summary->compute, &calls, summary->window);
    VEC_FREE(calls);
}

static bool summarize_rank(const struct nsight_export *export, const struct rank_claim *claim,
                           struct trace_source source, const struct summary_needs *needs,
                           summary_vec *ranks, string_vec *warnings, struct error *error)
{
    struct exported_rank rank = export_rank_at(export, claim->part);
    struct event_producer producer = exported_rank_producer(&rank);
    source.process = claim->part.number;
    bool has_gpu = rank.process->devices.count > 0;
    struct summary_needs own_needs = *needs;
    own_needs.pieces = has_gpu ? needs->pieces : NULL;
    if (!profiler_summarize(&producer, &source, &own_needs, ranks, warnings, error))
        return false;
    struct rank_summary *summary = &VEC_LAST(*ranks);
    summary->rank = claim->rank;
    summary->world_size = claim->world_size;
    summary->host = export->host ? xstrdup(export->host) : NULL;
    summary->gpu.device = claim->part.device;
    summary->origin.process = hash_mix(claim->part.pid, claim->part.device) | 1;
    summary->origin.first_id = rank.process->first_correlation;
    summary->origin.last_id = rank.process->last_correlation;
    if (!has_gpu && summary->activity.granularity == GRANULARITY_CALLS)
        fill_compute(summary);
    note_own_indices(summary, rank.process, claim->part.is_one_device);
    if (rank.process->has_whole_graphs)
        WARN(
            warnings,
            "%s: its CUDA graphs were traced as wholes, which hides their kernels and collectives; "
            "profile with --cuda-graph-trace=node.",
            source.path);
    return true;
}

/* The last `count` are of one file, and so have one clock, as an exact probe would show. */
static void share_clock(summary_vec *ranks, size_t count)
{
    for (size_t i = ranks->count - count; i < ranks->count; i++) {
        struct rank_summary *summary = &ranks->items[i];
        const char *path = summary_path(summary);
        int64_t hub = (int64_t)(hash_bytes(HASH_SEED, path, strlen(path)) >> 1 | 1);
        if (summary->window.start <= summary->window.end)
            VEC_PUSH(summary->probes, (struct probe){summary->window.start, .hub = hub});
    }
}

/* The ranks of one file often have the same to say of it. */
static void add_distinct(string_vec *warnings, string_vec *more)
{
    struct names said = {0};
    VEC_EACH (warning, *more) {
        size_t known = names_count(&said);
        if (names_intern(&said, text_of(*warning)) == known)
            WARN(warnings, "%s", *warning);
    }
    names_free(&said);
    string_vec_free(more);
}

static bool summarize_export(const struct trace_source *source, const struct summary_needs *needs,
                             summary_vec *ranks, string_vec *warnings, struct error *error)
{
    struct nsight_export *export = export_read(source->path, error);
    if (!export)
        return false;
    string_vec own = {0};
    rank_claim_vec found = export_ranks_find(export, source->path, &own);
    bool read = found.count ||
                FAIL(error, "%s: the export holds no work of a GPU; profile with --trace=cuda,nvtx",
                     source->path);
    VEC_EACH (claim, found)
        read = read && summarize_rank(export, claim, *source, needs, ranks, &own, error);
    if (read && found.count > 1)
        share_clock(ranks, found.count);
    add_distinct(warnings, &own);
    VEC_FREE(found);
    export_free(export);
    return read;
}

static bool is_report(const char *path)
{
    struct input input;
    struct error ignored;
    if (!input_open(&input, path, INPUT_HEAD_SIZE, &ignored))
        return false;
    struct text head = input_head(&input);
    bool is = !database_recognizes(head) && report_file_is(path, head);
    input_close(&input);
    return is;
}

/* Whether a report needs exporting depends on the other files, so `combine` decides. */
static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error)
{
    exports_forget(); /* the same path may hold another file by now */
    if (!is_report(source->path))
        return summarize_export(source, needs, ranks, warnings, error);
    struct rank_summary *summary = summary_begin(ranks, source, needs);
    summary->sources.items->process = (union export_part){.is_report = true}.number;
    summary->event_count = 1;
    return true;
}

/* With its packing left off. */
static struct text export_name_of(const char *path)
{
    const char *suffix = strstr(basename(path), ".sqlite");
    return (struct text){path, suffix ? (size_t)(suffix - path) + strlen(".sqlite") : strlen(path)};
}

/* A report gives way to its export, which is read now if it was not among the inputs. */
static bool replace_reports(summary_vec *ranks, string_vec *warnings, struct error *error)
{
    struct names exports = {0};
    summary_vec all = *ranks;
    string_vec unexported = {0};
    bool read = true;
    *ranks = (summary_vec){0};
    VEC_EACH (summary, all)
        if (!export_part_of(summary).is_report)
            names_intern(&exports, export_name_of(summary_path(summary)));
    VEC_EACH (summary, all) {
        if (!export_part_of(summary).is_report) {
            VEC_PUSH(*ranks, *summary);
            continue;
        }
        struct trace_source source = *summary->sources.items;
        source.path = report_file_export_path(source.path);
        summary->needs.pieces = NULL;
        if (names_find(&exports, text_of(source.path)) == NO_SUCH_NAME) {
            if (names_count(&exports) || access(source.path, R_OK) != 0)
                VEC_PUSH(unexported, xstrdup(summary_path(summary)));
            else
                read = read && summarize_export(&source, &summary->needs, ranks, warnings, error);
        }
        free(source.path);
        summary_free(summary);
    }
    char *advice = unexported.count && read ? report_files_advice(&unexported) : NULL;
    if (advice && ranks->count)
        WARN(warnings, "%s", advice);
    else if (advice)
        read = FAIL(error, "%s", advice);
    free(advice);
    string_vec_free(&unexported);
    names_free(&exports);
    VEC_FREE(all);
    return read;
}

static bool combine(summary_vec *ranks, unsigned *provides, string_vec *warnings,
                    struct error *error)
{
    (void)provides;
    if (!replace_reports(ranks, warnings, error))
        return false;
    rank_numbers_settle(ranks, warnings);
    VEC_EACH (summary, *ranks) {
        if (export_part_of(summary).lacks_payloads) {
            WARN(warnings,
                 "%s: it lacks NCCL's sizes, peers and communicators; `" EXPORT_COMMAND
                 "` keeps them.",
                 summary_path(summary));
            break;
        }
    }
    return true;
}

/* Give the export back unless this fails. */
static bool borrow_rank(struct exported_rank *rank, const struct trace_source *source,
                        struct error *error)
{
    const struct nsight_export *export = export_borrow(source->path, error);
    if (!export)
        return false;
    *rank = export_rank_at(export, (union export_part){source->process});
    if (!rank->process)
        export_give_back(export);
    return rank->process || FAIL(error, "%s: it changed while it was read", source->path);
}

static bool stream(const struct trace_source *source, const struct event_sink *sink,
                   struct error *error)
{
    struct exported_rank rank;
    if (!borrow_rank(&rank, source, error))
        return false;
    struct event_producer producer = exported_rank_producer(&rank);
    bool read = profiler_stream(&producer, source, sink, error);
    export_give_back(rank.export);
    return read;
}

/* The first pass has given the warnings. */
static bool read_ops(const struct trace_source *source, struct op_events *events,
                     string_vec *warnings, struct error *error)
{
    struct exported_rank rank;
    string_vec repeated = {0};
    (void)warnings;
    if (!borrow_rank(&rank, source, error))
        return false;
    struct event_producer producer = exported_rank_producer(&rank);
    bool read = profiler_ops_read(&producer, source, events, &repeated, error);
    string_vec_free(&repeated);
    export_give_back(rank.export);
    return read;
}

const struct reader nsight_reader = {
    .name = "nsight",
    .description = "Nsight Systems export (*.sqlite)",
    .provides = HAS_TIMELINE_EVENT_COUNT | HAS_COMM_INDICES,
    .suffixes = {".sqlite", ".nsys-rep", ".qdrep"},
    .recognizes = database_recognizes,
    .summarize = summarize,
    .stream = stream,
    .combine = combine,
    .combine_ignores_series = true,
    .claims = claims,
    .read_ops = read_ops,
};
