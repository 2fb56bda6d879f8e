#include "report/prose/site_text.h"

#include <math.h>

#include "analysis/findings/locate.h"
#include "analysis/steps/thresholds.h"
#include "report/common/format.h"
#include "trace/code_owner.h"

#define LONGEST_NAME 80

static int shown_length(struct text name)
{
    size_t length = (size_t)min64((int64_t)name.length, LONGEST_NAME);
    while (length && length < name.length && (name.bytes[length] & 0xc0) == 0x80)
        length--;
    return (int)length;
}

/* A package's own file says nothing without its folder. */
static struct text file_name(struct text path)
{
    int slashes = text_has(path, "/__init__.py") || text_has(path, "/__main__.py") ? 2 : 1;
    size_t start = path.length;
    while (start && (path.bytes[start - 1] != '/' || --slashes))
        start--;
    return text_after(path, start);
}

char *site_text_frame(struct location location)
{
    struct text file = file_name(location.file);
    char line[16] = "";
    if (location.line)
        snprintf(line, sizeof line, ":%d", location.line);
    return xformat("%.*s%s%s%.*s", shown_length(file), file.bytes, line, file.length ? " " : "",
                   shown_length(location.function), location.function.bytes);
}

char *site_text_call(struct location at)
{
    static const char *const known[][2] = {{"torch/distributed/", "torch.distributed"},
                                           {"torch/utils/data/dataloader.py", "DataLoader"},
                                           {"torch/_tensor.py", "Tensor"},
                                           {"torch/autograd/", "torch.autograd"},
                                           {"multiprocessing/queues.py", "multiprocessing.Queue"}};
    struct text library = code_owner_library(at.file);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        library = text_has(at.file, known[i][0]) ? text_of(known[i][1]) : library;
    return xformat("%.*s%s%.*s", shown_length(library), library.length ? library.bytes : "",
                   library.length ? "." : "", shown_length(at.function), at.function.bytes);
}

char *site_text_side(const struct analysis *analysis, const struct finding *finding, size_t index,
                     enum side_index side)
{
    bool is_own = side == SIDE_OWN;
    if (finding->stragglers.count)
        return is_own ? xformat("on rank %d", finding->stragglers.items[index]->summary->rank)
                      : xstrdup("on its peers");
    switch (finding->kind) {
    case FINDING_STALL:
    case FINDING_SLOWDOWN:
        return xstrdup(is_own ? "in a slow step" : "in the others");
    case FINDING_JITTER:
    case FINDING_IMBALANCE:
        return xstrdup(is_own ? "on a late rank" : "on one that is not");
    default:
        return xstrdup(analysis->judged.steps ? "in a step" : "in all");
    }
}

/* ": 300 ms on rank 0 only." A usual time of NAN is left out. */
static void write_times(FILE *out, const struct analysis *analysis, const struct finding *finding,
                        size_t index, double own, double usual)
{
    char *sides[] = {site_text_side(analysis, finding, index, SIDE_OWN),
                     site_text_side(analysis, finding, index, SIDE_USUAL)};
    fprintf(out, "%s %s", format_time(own).text, sides[SIDE_OWN]);
    if (usual > 0)
        fprintf(out, ", against %s %s", format_time(usual).text, sides[SIDE_USUAL]);
    else if (usual == 0)
        fputs(" only", out);
    fputs(".\n", out);
    free(sides[SIDE_OWN]);
    free(sides[SIDE_USUAL]);
}

static void write_place(FILE *out, const struct analysis *analysis, const struct finding *finding,
                        size_t index)
{
    const struct where *where = &finding_site(finding, index)->where;
    char *frame = site_text_frame(stacks_location(&where->tree.stacks, where->frame));
    char *call =
        where->call ? site_text_call(stacks_location(&where->tree.stacks, where->call)) : NULL;
    fprintf(out, "  %s%s%s%s%s: ", frame, where->is_whole_function ? " and lines near it" : "",
            call ? ", in " : "", call ? call : "",
            where->thread == IN_WORKER         ? ", in loader workers"
            : where->thread == IN_OTHER_THREAD ? ", in another thread that holds the GIL"
                                               : "");
    write_times(out, analysis, finding, index, where->tally.time[SIDE_OWN],
                where->is_compared ? where->tally.time[SIDE_USUAL] : NAN);
    free(frame);
    free(call);
}

static void write_where(FILE *out, const struct analysis *analysis, const struct finding *finding,
                        size_t index)
{
    const struct where *where = &finding_site(finding, index)->where;
    size_t samples = (size_t)where->tree.all.samples[SIDE_OWN];
    if (where->outcome == WHERE_FOUND)
        write_place(out, analysis, finding, index);
    else if (where->outcome == WHERE_SPREAD)
        fputs("  No line of code stands out in the stacks.\n", out);
    else if (where->outcome == WHERE_FEW_SAMPLES && where->is_compared)
        fprintf(out,
                "  That time holds %zu stack sample%s, too few to name a line; record longer.\n",
                samples, plural(samples));
}

static void write_host(FILE *out, const struct analysis *analysis, const struct finding *finding,
                       size_t index)
{
    static const struct {
        const char *happens, *name;
    } words[] = {
        [LOAD_THROTTLING] = {"The cgroup's CPU limit stops it for", "a CPU limit"},
        [LOAD_RUN_QUEUE] = {"The machine is busy: it is ready but has no core for", "busy cores"},
        [LOAD_PAGING] = {"It waits for pages from disk for", "paging"},
        [LOAD_IO] = {"It waits for a disk or file server for", "disk waits"}};
    const struct host_load *host = &finding_site(finding, index)->host;
    enum host_load_kind cause = host_load_cause(host);
    if (cause != HOST_LOAD_COUNT) {
        const double *times = host->loads[cause == LOAD_PAGING ? LOAD_IO : cause].value;
        fprintf(out, "  %s ", words[cause].happens);
        write_times(out, analysis, finding, index, times[SIDE_OWN], times[SIDE_USUAL]);
        return;
    }
    size_t count = 0;
    for (enum host_load_kind kind = 0; kind < HOST_LOAD_COUNT; kind++)
        if (host->loads[kind].judgement == LOAD_RULED_OUT)
            fprintf(out, "%s%s", count++ ? ", " : "  Ruled out: ", words[kind].name);
    fputs(count ? ".\n" : "", out);
}

static const char *host_of(const struct rank_summary *summary)
{
    return summary->host ? summary->host : "a host";
}

static void write_network(FILE *out, const struct network_load *network)
{
    if (network->link_errors >= 1)
        fprintf(out, "  The InfiniBand or RoCE ports of %s counted %.0f errors meanwhile.\n",
                host_of(network->with_errors), network->link_errors);
    if (network->retransmitted >= HARMFUL_RETRANSMITS)
        fprintf(out, "  TCP on %s sent %.1f%% of its segments again meanwhile.\n",
                host_of(network->retransmitter), 100 * network->retransmitted);
    bool ports_are_sound = network->with_errors && network->link_errors == 0;
    bool tcp_is_sound = network->retransmitter && network->retransmitted < HARMLESS_RETRANSMITS;
    if (ports_are_sound || tcp_is_sound)
        fprintf(out, "  Ruled out: %s%s%s.\n", ports_are_sound ? "errors on the ports" : "",
                ports_are_sound && tcp_is_sound ? ", " : "",
                tcp_is_sound ? "lost TCP segments" : "");
}

void site_text_write(FILE *out, const struct analysis *analysis, const struct finding *finding,
                     size_t index)
{
    write_where(out, analysis, finding, index);
    write_host(out, analysis, finding, index);
    write_network(out, &finding_site(finding, index)->network);
}

const char *site_text_advice(const struct site *site, enum cause cause)
{
    const struct where *where = &site->where;
    enum host_load_kind load = host_load_cause(&site->host);
    cause = site_cause(site, cause);
    if (cause == CAUSE_GC && where->outcome == WHERE_FOUND)
        return "If that line calls gc.collect(), take the call out, or make it rarely and on all "
               "ranks at once; otherwise call gc.freeze() after set-up.";
    if (where->thread == IN_OTHER_THREAD)
        return "Move that thread's work to a process of its own, or make it do less.";
    if (cause == CAUSE_CHECKPOINT)
        return "Save in the background, as torch.distributed.checkpoint.async_save does, or less "
               "often.";
    if (load == LOAD_THROTTLING && cause == CAUSE_THROTTLING)
        return "Raise the container's or job's CPU limit, or run fewer threads and loader workers.";
    if (cause == CAUSE_CPU_CONTENTION)
        return "Find what else runs on its cores, with top on that host, and give each rank cores "
               "of its own.";
    if (load == LOAD_PAGING)
        return "Check the host's free memory and swap, and which files the job maps.";
    if (load == LOAD_IO)
        return "Check the storage that it reads or writes there, or take that I/O out of the step.";
    if (where->outcome != WHERE_FOUND || cause == CAUSE_NETWORK || cause == CAUSE_WORKLOAD)
        return NULL;
    return cause == CAUSE_INPUT
               ? "Make that code faster, or check what it reads; more loader workers can hide it."
               : "Make that code faster, run it less often, or move it out of the step.";
}
