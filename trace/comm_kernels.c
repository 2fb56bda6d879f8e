#include "trace/comm_kernels.h"

#include "base/error.h"
#include "trace/activity_builder.h"

#define LONGEST_NAME_SHOWN 120

void kernel_histogram_add(struct kernel_histogram *histogram, struct text name)
{
    size_t index = names_intern(&histogram->names, name);
    if (index == histogram->counts.count)
        VEC_PUSH(histogram->counts, 0);
    histogram->counts.items[index]++;
    histogram->total++;
}

char *kernel_histogram_mode(const struct kernel_histogram *histogram)
{
    size_t best = 0;
    for (size_t i = 1; i < histogram->counts.count; i++)
        best = histogram->counts.items[i] > histogram->counts.items[best] ? i : best;
    struct text name = names_get(&histogram->names, best);
    char *shown = xstrndup(name.bytes, (size_t)min64((int64_t)name.length, LONGEST_NAME_SHOWN));
    /* A parenthesis after a space or at the start is an anonymous namespace's. */
    char *end = shown + (shown[0] != 0);
    while (*end && !(strchr("(<", *end) && !strchr(" :", end[-1])))
        end++;
    *end = 0;
    return make_printable(shown);
}

void kernel_histogram_free(struct kernel_histogram *histogram)
{
    names_free(&histogram->names);
    VEC_FREE(histogram->counts);
}

/* NCCL runs sends and receives in one kernel, which tells neither direction nor peer. */
void comm_kernels_add(struct comm_kernels *kernels, struct comm_kernel_run run)
{
    enum collective_op op = run.row->kind == COMM_OF_NCCL ? op_from_name(run.name) : run.row->op;
    if (run.row->kind == COMM_ONE_SIDED || op == OP_SEND_RECV) {
        intervals_add(&kernels->summary->unexplained, run.start, run.end);
        kernel_histogram_add(&kernels->unmatchable, run.name);
        return;
    }
    /* Users are told to list only kernels that wait for all members. */
    if (op_synchronises(op) || (op == OP_UNKNOWN && run.row->kind == COMM_COLLECTIVE))
        run.flags |= CALL_SYNCHRONISES;
    VEC_PUSH(kernels->calls, (struct kernel_call){{run.start, run.end, run.issued, UNKNOWN, UNKNOWN,
                                                   .root = -1, .op = op, .flags = run.flags},
                                                  run.row->library,
                                                  run.correlation});
}

static size_t group_of(struct rank_summary *summary, const char *library)
{
    return summary_add_group(summary,
                             (struct group){xformat("%s kernels", library), .on_device = true,
                                            .is_from_kernel_names = true, .last_order = UNKNOWN,
                                            .last_entry = UNKNOWN});
}

void comm_kernels_finish(struct comm_kernels *kernels, string_vec *warnings)
{
    struct rank_summary *summary = kernels->summary;
    const char *library = NULL;
    size_t group = 0;
    if (kernels->calls.count)
        activity_builder_sort_launches(summary);
    VEC_EACH (entry, kernels->calls) {
        struct call *call = &entry->call;
        group = entry->library == library ? group : group_of(summary, entry->library);
        library = entry->library;
        call->group = (unsigned)group;
        if (call->issued == UNKNOWN)
            call->issued = activity_builder_launch_time(summary, entry->correlation);
        call->issued = call->issued == UNKNOWN ? call->start : call->issued;
        VEC_PUSH(summary->calls, *call);
    }
    size_t count = kernels->unmatchable.total;
    if (count && summary->world_size != 1) {
        char *name = kernel_histogram_mode(&kernels->unmatchable);
        WARN(warnings,
             "%s: %zu communication kernel%s, mostly %s, cannot be matched across ranks, as "
             "nothing tells whom they wait for.",
             summary_path(summary), count, plural(count), name);
        free(name);
    }
    VEC_FREE(kernels->calls);
    kernel_histogram_free(&kernels->unmatchable);
}
