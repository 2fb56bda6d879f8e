#include "analysis/hang/wait_graph.h"

/* A node is a rank or a stuck call. A rank points to the calls that it is blocked in, and a call to
 * the ranks that it needs. The waiting ends in the strongly connected components that nothing
 * leaves: a lone rank, a call that lacks nobody, or a cycle. */
struct node {
    index_vec next;
    size_t order, low, visited; /* for Tarjan's algorithm; the order counts from 1 */
    size_t component;           /* the order of its first node; 0 while it is on the stack */
    bool is_end, in_cycle;
    /* Of a rank. */
    bool is_needed, is_candidate; /* by some call: for certain, or as one of several */
    bool is_unknown, is_halted;
    bool in_mismatch, is_mismatched; /* it entered such a call; and was in the minority */
};

struct wait_graph {
    const struct job *job;
    const stuck_call_vec *calls;
    struct node *nodes; /* the ranks by number, and then the calls */
    size_t ranks, count;
};

const char *hang_cause_name(enum hang_cause cause)
{
    static const char *const names[] = {HANG_CAUSES(AS_NAME)};
    return names[cause];
}

static int64_t files_end(const struct stuck_call *call)
{
    int64_t end = 0;
    VEC_EACH (member, call->members)
        end = member_is_waiting(member) ? max64(end, member->summary->final.time) : end;
    return end;
}

/* Why a member that has entered may still be what holds the others up. The last is the likeliest.
 */
enum suspicion {
    SUSPECT_NOT,
    SUSPECT_ONLY_POSTED,
    SUSPECT_KERNEL,
    SUSPECT_FILE_STOPS,
    SUSPECT_HALTED,
};

static enum suspicion suspicion_of(const struct wait_graph *graph, const struct hang_member *member,
                                   int64_t peers_until)
{
    const struct final_state *final = &member->summary->final;
    return graph->nodes[member->rank].is_halted            ? SUSPECT_HALTED
           : rank_file_stops(member->summary, peers_until) ? SUSPECT_FILE_STOPS
           : final->stuck_kernel                           ? SUSPECT_KERNEL
           : member->only_posted                           ? SUSPECT_ONLY_POSTED
                                                           : SUSPECT_NOT;
}

static void add_need(struct wait_graph *graph, size_t index, const struct hang_member *member,
                     bool is_unknown)
{
    struct node *rank = &graph->nodes[member->rank];
    VEC_PUSH(graph->nodes[graph->ranks + index].next, (size_t)member->rank);
    rank->is_unknown |= is_unknown;
    *(graph->calls->items[index].needs_any ? &rank->is_candidate : &rank->is_needed) = true;
}

/* With a tie, all that entered are marked as mismatched, and none can be blamed. */
static void mark_minority(struct wait_graph *graph, const struct stuck_call *call)
{
    bool has_majority = false;
    VEC_EACH (member, call->members)
        has_majority |= member->signature >= 0 && !member->mismatched;
    bool is_mismatch = stuck_call_count(call, member_is_mismatched);
    VEC_EACH (member, call->members) {
        graph->nodes[member->rank].in_mismatch |= is_mismatch && member_is_waiting(member);
        graph->nodes[member->rank].is_mismatched |= has_majority && member->mismatched;
    }
}

/* Whether some members finished it, and nothing explains why the others did not. */
static bool leaves_behind(const struct stuck_call *call)
{
    return call->kind == STUCK_COLLECTIVE && stuck_call_count(call, member_has_finished) &&
           stuck_call_count(call, member_is_absent) == 0 && !call->unidentified &&
           stuck_call_count(call, member_is_mismatched) == 0 &&
           stuck_call_count(call, member_is_unknown) == 0;
}

/* A snapshot also has the calls that such a rank's host made after its GPU had stopped. Where most
 * members were left behind, any one of them may have stopped the rest. */
static void halt_left_behind(struct wait_graph *graph, const struct stuck_call *call)
{
    if (!leaves_behind(call))
        return;
    bool are_most =
        stuck_call_count(call, member_is_waiting) > stuck_call_count(call, member_has_finished);
    VEC_EACH (member, call->members) {
        graph->nodes[member->rank].is_halted |= member_is_waiting(member);
        graph->nodes[member->rank].is_unknown |= member_is_waiting(member) && are_most;
    }
}

static void add_call(struct wait_graph *graph, size_t index)
{
    const struct stuck_call *call = &graph->calls->items[index];
    int64_t until = files_end(call);
    enum suspicion least = SUSPECT_HALTED, most = SUSPECT_NOT;
    VEC_EACH (member, call->members) {
        enum suspicion own = member_is_waiting(member) ? suspicion_of(graph, member, until) : most;
        most = own > most ? own : most;
        least = member_is_waiting(member) && own < least ? own : least;
    }
    bool lacks_someone = stuck_call_count(call, member_is_absent);
    bool is_mismatched = stuck_call_count(call, member_is_mismatched);
    bool is_explained = lacks_someone || is_mismatched;
    /* What all members have in common explains nothing, nor does a lesser reason beside absence. */
    bool has_suspects = most > least && (most == SUSPECT_HALTED || !is_explained);
    bool was_left_behind = !has_suspects && leaves_behind(call);
    VEC_EACH (member, call->members) {
        if (member_is_absent(member) ||
            (member_is_unknown(member) && (call->needs_any || !is_explained))) {
            add_need(graph, index, member, member_is_unknown(member));
        } else if (member_is_waiting(member)) {
            enum suspicion own = suspicion_of(graph, member, until);
            if (was_left_behind || (has_suspects && own == most))
                add_need(graph, index, member, own == SUSPECT_FILE_STOPS);
            else if (!member->only_posted && own != SUSPECT_HALTED)
                VEC_PUSH(graph->nodes[member->rank].next, graph->ranks + index);
        }
    }
    mark_minority(graph, call);
}

/* Takes the component that begins with `first` off the stack. */
static void close_component(struct wait_graph *graph, index_vec *stack, size_t first)
{
    size_t component = graph->nodes[first].order, from = stack->count;
    do
        graph->nodes[stack->items[--from]].component = component;
    while (stack->items[from] != first);
    bool is_end = true;
    for (size_t i = from; i < stack->count; i++)
        VEC_EACH (next, graph->nodes[stack->items[i]].next)
            is_end &= graph->nodes[*next].component == component;
    for (size_t i = from; i < stack->count; i++) {
        graph->nodes[stack->items[i]].is_end = is_end;
        graph->nodes[stack->items[i]].in_cycle = is_end && stack->count - from > 1;
    }
    stack->count = from;
}

/* Without recursion, since a pipeline makes a chain as long as the job is large. */
static void find_ends(struct wait_graph *graph)
{
    index_vec path = {0}, stack = {0};
    size_t order = 0;
    for (size_t start = graph->ranks; start < graph->count; start++) {
        if (!graph->nodes[start].order)
            VEC_PUSH(path, start);
        while (path.count) {
            size_t at = VEC_LAST(path);
            struct node *node = &graph->nodes[at];
            if (!node->order) {
                node->order = node->low = ++order;
                VEC_PUSH(stack, at);
            }
            if (node->visited == node->next.count) {
                path.count--;
                if (node->low == node->order)
                    close_component(graph, &stack, at);
                continue;
            }
            const struct node *next = &graph->nodes[node->next.items[node->visited]];
            if (!next->order) {
                VEC_PUSH(path, node->next.items[node->visited]);
                continue;
            }
            node->low = !next->component && next->low < node->low ? next->low : node->low;
            node->visited++;
        }
    }
    VEC_FREE(path);
    VEC_FREE(stack);
}

/* A rank inside a call that seems complete may yet be waiting there for a halted one. */
static bool is_in_a_call(const struct job *job, int rank)
{
    int rank_index = job_rank_index(job, rank);
    if (rank_index >= 0) {
        VEC_EACH (call, job->ranks.items[rank_index].final.open_calls)
            if (call->blocks || call->progress == PROGRESS_STARTED)
                return true;
    }
    return false;
}

/* The ranks at which the waiting ends. */
struct ends {
    size_t certain, candidates;
    bool has_halted;
};

static struct ends count_ends(const struct wait_graph *graph)
{
    struct ends ends = {0};
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->ranks; node++) {
        ends.candidates += node->is_end && !node->is_needed;
        ends.certain += node->is_end && node->is_needed && !node->is_unknown;
        ends.has_halted |= node->is_end && node->is_halted;
    }
    return ends;
}

static enum hang_cause cause_at(const struct wait_graph *graph, const struct ends *ends, int rank)
{
    const struct node *node = &graph->nodes[rank];
    /* A mismatch fails or blocks its members in any order, so only the minority counts. */
    if (node->in_mismatch || node->is_mismatched)
        return node->is_mismatched ? HANG_CAUSE_MISMATCH : HANG_CAUSE_UNKNOWN;
    if (node->in_cycle)
        return HANG_CAUSE_DEADLOCK;
    if (!node->is_end || node->is_unknown ||
        (ends->has_halted && !node->is_halted && is_in_a_call(graph->job, rank)))
        return HANG_CAUSE_UNKNOWN;
    return node->is_needed || node->is_halted || (ends->candidates == 1 && ends->certain == 0)
               ? HANG_CAUSE_HOLDS_UP
               : HANG_CAUSE_UNKNOWN;
}

static void name_ranks(const struct wait_graph *graph, struct blame *blame)
{
    struct ends ends = count_ends(graph);
    for (int rank = 0; rank < (int)graph->ranks; rank++) {
        const struct node *node = &graph->nodes[rank];
        enum hang_cause cause = cause_at(graph, &ends, rank);
        if (cause != HANG_CAUSE_UNKNOWN)
            VEC_PUSH(blame->culprits, rank);
        else if (node->is_end && (ends.certain == 0 || (node->is_needed && node->is_unknown)))
            VEC_PUSH(blame->leads, rank);
        blame->cause = cause > blame->cause ? cause : blame->cause;
    }
}

/* How far a call is from the cause. */
static int distance_of(const struct wait_graph *graph, size_t index)
{
    const struct node *node = &graph->nodes[graph->ranks + index];
    const struct stuck_call *call = &graph->calls->items[index];
    size_t ends = 0;
    VEC_EACH (next, node->next)
        ends += graph->nodes[*next].is_end;
    if (stuck_call_count(call, member_is_mismatched))
        return 0;
    return node->in_cycle             ? 1
           : ends == node->next.count ? 2 + (call->needs_any || ends == 0)
           : ends                     ? 4
                                      : 5;
}

/* Of calls that are equally near. A snapshot's times tell only when the hosts made them. */
static bool tells_more(const struct job *job, const struct stuck_call *a,
                       const struct stuck_call *b)
{
    if (job_provides(job, IS_SNAPSHOT) && a->kind != b->kind)
        return a->kind == STUCK_COLLECTIVE;
    return a->entered < b->entered;
}

/* Breadth first, so that a simple cycle comes out in its order. */
static void list_cycle(struct wait_graph *graph, struct blame *blame)
{
    index_vec queue = {0};
    if (graph->nodes[graph->ranks + blame->root].in_cycle)
        VEC_PUSH(queue, graph->ranks + blame->root);
    for (size_t i = 0; i < queue.count; i++) {
        struct node *node = &graph->nodes[queue.items[i]];
        if (!node->in_cycle)
            continue;
        node->in_cycle = false;
        if (queue.items[i] >= graph->ranks)
            VEC_PUSH(blame->cycle, queue.items[i] - graph->ranks);
        VEC_EACH (next, node->next)
            VEC_PUSH(queue, *next);
    }
    VEC_FREE(queue);
}

struct blame wait_graph_blame(const struct job *job, const stuck_call_vec *calls,
                              const int_vec *crashed)
{
    struct wait_graph graph = {job, calls, .ranks = (size_t)VEC_LAST(job->ranks).rank + 1};
    for (size_t index = 0; index < calls->count; index++)
        VEC_EACH (member, calls->items[index].members)
            graph.ranks = (size_t)max64((int64_t)graph.ranks, member->rank + 1);
    graph.count = graph.ranks + calls->count;
    graph.nodes = xcalloc(graph.count, sizeof *graph.nodes);
    VEC_EACH (summary, job->ranks)
        graph.nodes[summary->rank].is_halted = rank_is_stopped(summary);
    VEC_EACH (rank, *crashed)
        graph.nodes[*rank].is_halted = true;
    for (size_t index = 0; job_provides(job, IS_SNAPSHOT) && index < calls->count; index++)
        halt_left_behind(&graph, &calls->items[index]);
    for (size_t index = 0; index < calls->count; index++)
        add_call(&graph, index);
    find_ends(&graph);

    struct blame blame = {0};
    int least = distance_of(&graph, 0);
    for (size_t index = 1; index < calls->count; index++) {
        int distance = distance_of(&graph, index);
        if (distance < least || (distance == least && tells_more(job, &calls->items[index],
                                                                 &calls->items[blame.root]))) {
            blame.root = index;
            least = distance;
        }
    }
    name_ranks(&graph, &blame);
    blame.cause = least == 0 ? HANG_CAUSE_MISMATCH : blame.cause;
    list_cycle(&graph, &blame);
    for (size_t i = 0; i < graph.count; i++)
        VEC_FREE(graph.nodes[i].next);
    free(graph.nodes);
    return blame;
}

void blame_free(struct blame *blame)
{
    VEC_FREE(blame->culprits);
    VEC_FREE(blame->leads);
    VEC_FREE(blame->cycle);
}
