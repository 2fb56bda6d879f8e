/* The messages of PyTorch's process groups and of NCCL. docs/logs.md says which release has which.
 */
#include <ctype.h>

#include "trace/watchdog/log_scan.h"

#define HEADING_REACH 160

/* "[rank3]:" starts a message. Of two, the outer is torchrun's label, and a local rank. */
static void take_rank(struct log_scan *scan, const struct captures *found)
{
    int rank = rank_or_none(found->numbers[0]);
    log_scan_note_rank(scan, rank);
    scan->heading = log_fact_empty();
    scan->heading.rank = scan->labels.rank = rank;
    scan->body = scan->rest;
}

/* "E321 08:10:29" or "W0321 08:10:29" before a source line. PyTorch takes the fraction that follows
 * from another clock, so it is of no use. */
static void take_stamp(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    size_t end = scan->phrase - scan->line.bytes;
    for (size_t at = end; at-- && end - at < HEADING_REACH && scan->line.bytes[at] != ']';) {
        struct text rest = text_after(scan->line, at + 1);
        struct captures found;
        const int64_t *part = found.numbers;
        if (strchr("EFIW", scan->line.bytes[at]) && pattern_take(&rest, "# #:#:#.", &found)) {
            log_scan_set_time(scan,
                              (int64_t[]){part[0] / 100, part[0] % 100, part[1], part[2], part[3]});
            return;
        }
    }
}

/* A timeout's own number is that in the first group that failed in its process, as PyTorch makes
 * this prefix once. So one that came with a group's name counts for more. */
static void take_index(struct log_scan *scan, const struct captures *found)
{
    if (!scan->heading.group)
        scan->heading.index = rank_or_none(found->numbers[0]);
}

/* "[PG ID 2 PG GUID 7(mesh_dp) Rank 1]", "[PG 7 (mesh_dp) Rank 1]" or "[PG 2 Rank 1]". Before
 * messages had times, the number was the rank's own count of its groups. */
static void take_group(struct log_scan *scan, const struct captures *found)
{
    struct log_fact *heading = &scan->heading;
    struct text inside = found->words[0];
    struct captures part;
    bool has_guid =
        pattern_take(&inside, "ID # PG GUID ", &part) || pattern_take(&inside, "GUID ", &part);
    size_t length = 0;
    while (length < inside.length && !strchr(" (", inside.bytes[length]))
        length++;
    struct text rest = text_after(inside, length), description = {"", 0};
    if (pattern_take(&rest, " ($)", &part))
        description = part.words[0];
    if (!pattern_find(&rest, "Rank #", &part))
        return;
    heading->index = rank_or_none(part.numbers[0]);
    heading->group = log_scan_name(scan, (struct text){inside.bytes, length});
    heading->description = log_scan_name(scan, description);
    heading->group_is_shared = has_guid || description.length || heading->has_own_time;
}

/* The backend that follows ProcessGroupNCCL. */
static void take_new_group(struct log_scan *scan, const struct captures *found)
{
    scan->heading.index = rank_or_none(found->numbers[0]);
    scan->heading.group = log_scan_name(scan, found->words[0]);
    scan->heading.group_is_shared = true;
}

/* An allgather's two sizes also give the size of its group. */
static void set_sizes(struct log_fact *fact, int64_t in, int64_t out)
{
    int64_t part = fact->op == OP_ALLGATHER ? in : out, whole = fact->op == OP_ALLGATHER ? out : in;
    bool has_parts = fact->op == OP_ALLGATHER || fact->op == OP_REDUCE_SCATTER;
    if (has_parts && part > 0 && whole > part && whole % part == 0)
        fact->size = rank_or_none(whole / part);
    if (in >= 0 && (has_parts || fact->op == OP_ALLREDUCE || fact->op == OP_BROADCAST ||
                    fact->op == OP_REDUCE))
        fact->elements = in;
}

static void take_timeout(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct log_fact fact = log_scan_begin(scan, FACT_TIMEOUT);
    struct captures work, more;
    if (text_starts(scan->rest, "NCCL operation timed out"))
        return; /* an exception's message, and taken as that */
    if (!pattern_take(&scan->rest, "WorkNCCL(SeqNum=#, OpType=$,", &work) || work.numbers[0] < 0) {
        log_scan_note_cut(scan);
        return;
    }
    struct text name = work.words[0];
    fact.sequence = work.numbers[0];
    fact.is_batch = text_has(name, "COALESCED");
    fact.op = op_from_name(name);
    if (fact.op == OP_SEND_RECV)
        fact.direction = text_is(name, "SEND") ? CALL_SENDS : CALL_RECEIVES;
    if (pattern_take(&scan->rest, " NumelIn=#, NumelOut=#,", &more) && !fact.is_batch &&
        !text_has(name, "SPARSE"))
        set_sizes(&fact, more.numbers[0], more.numbers[1]);
    if (pattern_take(&scan->rest, " Timeout(ms)=#) ran for # milli", &more))
        fact.waited = from_milliseconds(more.numbers[1]);
    else
        log_scan_note_cut(scan);
    log_scan_add(scan, fact);
}

static void take_new_timeout(struct log_scan *scan, const struct captures *found)
{
    struct log_fact fact = log_scan_begin(scan, FACT_TIMEOUT);
    fact.waited = from_milliseconds(found->numbers[0]);
    if (fact.group)
        log_scan_add(scan, fact);
}

static void add_status(struct log_scan *scan, enum fact_kind kind, int64_t sequence)
{
    struct log_fact fact = log_scan_begin(scan, kind);
    struct captures found;
    fact.sequence = sequence;
    if (pattern_find(&scan->rest, "last enqueued $: #,", &found))
        fact.enqueued = found.numbers[0];
    if (fact.index >= 0 && sequence >= 0)
        log_scan_add(scan, fact);
}

static void take_status(struct log_scan *scan, const struct captures *found)
{
    add_status(scan, FACT_STATUS, found->numbers[0]);
}

static void take_status_of_timeout(struct log_scan *scan, const struct captures *found)
{
    scan->heading.is_repeat = true;
    add_status(scan, FACT_TIMEOUT, found->numbers[0]);
}

/* The counts are -1 until the first call. */
static void take_dump_signal(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct log_fact fact = log_scan_begin(scan, FACT_PROGRESS);
    struct captures found;
    if (fact.index < 0)
        return;
    fact.is_own_signal = pattern_find(&scan->rest, "from this local rank", &found);
    if (!pattern_find(&scan->rest, "Last enqueued NCCL work: #, last completed NCCL work: #.",
                      &found)) {
        log_scan_note_cut(scan);
        return;
    }
    fact.enqueued = found.numbers[0] == -1 ? 0 : found.numbers[0];
    fact.completed = found.numbers[1] == -1 ? 0 : found.numbers[1];
    log_scan_add(scan, fact);
}

static void take_program_end(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    log_scan_add(scan, log_scan_begin(scan, FACT_LEFT));
}

static void take_stuck_watchdog(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct log_fact fact = log_scan_begin(scan, FACT_STUCK_WATCHDOG);
    if (fact.index >= 0)
        log_scan_add(scan, fact);
}

static void add_fatal_error(struct log_scan *scan, const char *type, enum exception_role role)
{
    struct log_fact fact = log_scan_begin(scan, FACT_EXCEPTION);
    struct captures found;
    bool is_of_gpu = pattern_take(&scan->rest, "CUDA error: ", &found) ||
                     pattern_take(&scan->rest, "HIP error: ", &found);
    fact.type = log_scan_name(scan, text_of(is_of_gpu ? "CUDA error" : type));
    fact.message = log_scan_name(scan, scan->rest);
    fact.role = is_of_gpu ? EXCEPTION_OWN : role;
    fact.is_fatal = true;
    log_scan_add(scan, fact);
}

static void take_transport_error(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    add_fatal_error(scan, "DistBackendError", EXCEPTION_TRANSPORT);
}

static void take_end_of_watchdog(struct log_scan *scan, const struct captures *found)
{
    if (text_starts(scan->rest, "[Rank "))
        scan->heading.is_repeat = true;
    else if (scan->heading.index >= 0 && scan->rest.length)
        take_transport_error(scan, found);
}

/* The C++ runtime's last words. Those of a watchdog say again what it has logged. */
static void take_what(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct text rest = scan->rest;
    scan->heading = log_fact_empty();
    scan->heading.is_repeat = text_starts(rest, "[Rank ") || text_starts(rest, "[PG ");
    if (text_starts(rest, "NCCL") || pattern_find(&rest, "gloo/transport", &(struct captures){0}))
        add_fatal_error(scan, "a C++ exception", EXCEPTION_TRANSPORT);
    else if (rest.length && rest.bytes[0] != '[' && !text_starts(rest, "what():") &&
             !text_starts(rest, "terminate called"))
        add_fatal_error(scan, "a C++ exception", EXCEPTION_OWN);
}

/* Every rank that times out prints the same report, so it is taken once. */
static void add_reported(struct log_scan *scan, struct text list, int64_t enqueued,
                         int64_t completed)
{
    size_t known = names_count(&scan->reports);
    if (KEY_INDEX(&scan->reports, (int64_t)text_hash(list, 0), enqueued, completed) < known)
        return;
    struct log_fact fact = log_fact_empty();
    fact.kind = FACT_REPORTED;
    fact.enqueued = enqueued;
    fact.completed = completed;
    log_scan_add_each(scan, list, &fact, &fact.index);
}

/* The numbers that stand just before the phrase, if `opening` comes before them. */
static struct text list_before(const struct log_scan *scan, char opening)
{
    const char *start = scan->phrase;
    while (start > scan->line.bytes &&
           (isdigit((unsigned char)start[-1]) || strchr(", ", start[-1])))
        start--;
    bool is_whole = start > scan->line.bytes && start[-1] == opening;
    return (struct text){start, is_whole ? scan->phrase - start : 0};
}

static void take_joined(struct log_scan *scan, const struct captures *found)
{
    if (found->numbers[0] > 0)
        add_reported(scan, list_before(scan, '['), found->numbers[0], found->numbers[0] - 1);
}

static void take_finished(struct log_scan *scan, const struct captures *found)
{
    add_reported(scan, list_before(scan, '['), found->numbers[0], found->numbers[0]);
}

static void take_never_joined(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    add_reported(scan, list_before(scan, '['), 0, 0);
}

/* "Rank 2" or "Ranks 2, 3". */
static void take_barrier(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct text list = list_before(scan, 'k');
    add_reported(scan, list.length ? list : list_before(scan, 's'), 0, 0);
}

static void add_size(struct log_scan *scan, int64_t size)
{
    struct log_fact fact = log_fact_empty();
    fact.kind = FACT_SIZE;
    fact.size = rank_or_none(size);
    if (fact.size > scan->largest_size) {
        scan->largest_size = fact.size;
        log_scan_add(scan, fact);
    }
}

static void take_size(struct log_scan *scan, const struct captures *found)
{
    bool is_in_word = scan->phrase > scan->line.bytes &&
                      (isalpha((unsigned char)scan->phrase[-1]) || scan->phrase[-1] == '_');
    if (!is_in_word)
        add_size(scan, found->numbers[0]);
}

static void take_member(struct log_scan *scan, const struct captures *found)
{
    add_size(scan, found->numbers[1]);
}

static void take_peers(struct log_scan *scan, const struct captures *found)
{
    add_size(scan, rank_or_none(found->numbers[0]) + 1);
}

/* "node1:4242:4300 [2] NCCL INFO comm 0x5 rank 2 nranks 8", with NCCL_DEBUG=INFO. */
static void take_communicator(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct log_fact fact = log_fact_empty();
    struct captures found;
    if (!pattern_find(&scan->rest, "rank # nranks # ", &found) ||
        rank_or_none(found.numbers[1]) < max64(scan->largest_size, 1))
        return;
    fact.kind = FACT_SIZE;
    fact.index = rank_or_none(found.numbers[0]);
    fact.size = scan->largest_size = (int)found.numbers[1];
    size_t end = scan->phrase - scan->line.bytes;
    for (size_t at = end; at-- && end - at < HEADING_REACH && !fact.host;) {
        struct text rest = text_after(scan->line, at);
        if ((at == 0 || strchr(" :]", rest.bytes[-1])) && isalnum((unsigned char)rest.bytes[0]) &&
            pattern_take(&rest, "$:#:# [#] NCCL", &found)) {
            fact.host = log_scan_name(scan, found.words[0]);
            fact.pid = found.numbers[0];
        }
    }
    log_scan_add(scan, fact);
}

const struct phrase torch_phrases[] = {
    {"[rank#]:", take_rank},
    {".cpp:#]", take_stamp},
    {".py:#]", take_stamp},
    {"[Rank #]", take_index},
    {"[PG $]", take_group},
    {"[TC][rank=#][name=$]", take_new_group},

    {"Watchdog caught collective operation timeout: ", take_timeout},
    {"Operation timed out after # ms", take_new_timeout},
    {"Timeout at NCCL work: #,", take_status_of_timeout},
    {"detected by watchdog at work: #,", take_status},
    {"detected by watchdog at work sequence id: # PG", take_status},
    {"Received a dump signal", take_dump_signal},
    {"Received a global dump signal", take_dump_signal},
    {"Received a timeout signal", take_dump_signal},
    {"Received a global timeout", take_dump_signal},
    {"Heartbeat monitor timed out", take_stuck_watchdog},
    {"watchdog got stuck for", take_stuck_watchdog},

    {"watchdog thread terminated with exception: ", take_end_of_watchdog},
    {"found async exception when checking for NCCL errors: ", take_transport_error},
    {"raised the following async exception: ", take_transport_error},
    {"Aborting process on rank # due to error - ", take_transport_error},
    {"what(): ", take_what},
    {"process group has NOT been destroyed", take_program_end},
    {"was not called before program exit", take_program_end},

    {"] joined but didn't finish collective ?# (", take_joined},
    {"] finished collective ?#, but didn't join", take_finished},
    {"] are the lagging ranks that caused this timeout", take_never_joined},
    {"failed to pass monitoredBarrier", take_barrier},

    {"global_world_sizes=[#", take_size},
    {"world_size = #", take_size},
    {"world_size : #", take_size},
    {"world size : #", take_size},
    {"World size : #", take_size},
    {"WORLD_SIZE = #", take_size},
    {"Starting with # processes", take_size},
    {"MEMBER: #/#", take_member},
    {"is connected to # peer ranks", take_peers},
    {"NCCL INFO ", take_communicator},
    {0},
};
