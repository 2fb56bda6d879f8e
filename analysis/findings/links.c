#include "analysis/findings/links.h"

#include <math.h>

#include "analysis/excess/time_tables.h"
#include "analysis/findings/gain.h"
#include "analysis/steps/thresholds.h"
#include "base/search.h"
#include "base/select.h"

/* A communicator with a call that can be compared. */
struct sibling {
    struct slow_link link;
    size_t family; /* the call in which it spends the most time */
    size_t member; /* among those of its family */
    bool is_slow;
};

struct search {
    const struct measures *measures;
    const struct step_set *set;
    const struct traffic *traffic;
    int64_t *numbers;
    struct names rows, comms;
    int64_t *usual; /* by row: the lower median of its siblings' medians, or UNKNOWN */
    VEC(struct sibling) siblings; /* by index in `comms` */
    size_t families;
};

/* An all-to-all's transfers depend on how its data is spread, not only on the links. The stages of
 * a pipeline pass on the same sizes, even if the trace gives none. */
static bool reflects_links(const struct traffic_row *row)
{
    return row->count >= MIN_REPEATS && !row->comm->incomplete && !row->tells_no_link &&
           row->op != OP_ALLTOALL && (row->bytes != UNKNOWN || row->comm->is_channel);
}

static struct text text_of_pointer(const struct communicator *const *comm)
{
    return (struct text){(const char *)comm, sizeof *comm};
}

static size_t intern_call(struct names *names, int64_t group, enum collective_op op, int64_t bytes)
{
    const int64_t key[] = {group, op, bytes};
    return names_intern(names, (struct text){(const char *)key, sizeof key});
}

static void add_row(struct search *search, const struct traffic_row *row, size_t family)
{
    size_t index = names_intern(&search->comms, text_of_pointer(&row->comm));
    /* The rows come with the most time first. */
    if (index == search->siblings.count)
        VEC_PUSH(search->siblings, (struct sibling){{.comm = row->comm}, .family = family});
    struct slow_link *link = &search->siblings.items[index].link;
    int64_t usual = search->usual[row - search->traffic->rows.items];
    link->transfer =
        add_clamped(link->transfer, (int64_t)traffic_time(row, row->transfer.median), MAX_TIME);
    link->usual_transfer =
        add_clamped(link->usual_transfer, (int64_t)traffic_time(row, usual), MAX_TIME);
}

static void find_siblings(struct search *search)
{
    size_t count = search->traffic->rows.count, *family_of = xcalloc(count, sizeof *family_of);
    int64_vec *medians = xcalloc(count, sizeof *medians);
    struct names calls = {0};
    for (size_t i = 0; i < count; i++) {
        const struct traffic_row *row = &search->traffic->rows.items[i];
        intern_call(&search->rows, (intptr_t)row->comm, row->op, row->bytes);
        family_of[i] = intern_call(&calls, (int64_t)row->comm->members.count, row->op, row->bytes);
        if (reflects_links(row))
            VEC_PUSH(medians[family_of[i]], row->transfer.median);
    }
    search->families = names_count(&calls);
    for (size_t family = 0; family < search->families; family++)
        sort64(medians[family].items, medians[family].count);
    for (size_t i = 0; i < count; i++) {
        const int64_vec *family = &medians[family_of[i]];
        const struct traffic_row *row = &search->traffic->rows.items[i];
        search->usual[i] = reflects_links(row) && family->count > 1
                               ? family->items[(family->count - 1) / 2]
                               : UNKNOWN;
        if (search->usual[i] != UNKNOWN)
            add_row(search, row, family_of[i]);
    }
    for (size_t family = 0; family < search->families; family++)
        VEC_FREE(medians[family]);
    names_free(&calls);
    free(medians);
    free(family_of);
}

/* UNKNOWN if no sibling makes that call. */
static int64_t usual_transfer_of(struct search *search, const struct collective *collective)
{
    size_t row =
        intern_call(&search->rows, (intptr_t)collective->comm, collective->op, collective->bytes);
    return row < search->traffic->rows.count ? search->usual[row] : UNKNOWN;
}

static struct sibling *sibling_of(const struct search *search, const struct collective *collective)
{
    return &search->siblings.items[names_find(&search->comms, text_of_pointer(&collective->comm))];
}

static void test_siblings(struct search *search)
{
    const struct step_set *set = search->set;
    struct time_table *tables = xcalloc(search->families, sizeof *tables);
    VEC_EACH (sibling, search->siblings)
        sibling->member = tables[sibling->family].members++;
    for (size_t family = 0; family < search->families; family++)
        if (tables[family].members)
            tables[family] = time_table_of_slices(set, tables[family].members, search->numbers);
    VEC_EACH (arrival, set->arrivals) {
        int64_t usual =
            search->siblings.count ? usual_transfer_of(search, arrival->collective) : UNKNOWN;
        const struct sibling *sibling =
            usual == UNKNOWN ? NULL : sibling_of(search, arrival->collective);
        if (sibling)
            tables[sibling->family].cells[sibling->member * set->slice_count +
                                          set->slices.items[arrival - set->arrivals.items]] +=
                (double)arrival_transfer(arrival) - (double)usual;
    }
    struct shift **shifts = xcalloc(search->families, sizeof *shifts);
    VEC_EACH (sibling, search->siblings) {
        struct slow_link *link = &sibling->link;
        tables[sibling->family].looks = (double)search->siblings.count * DISTINCT_MEASURES;
        if (!shifts[sibling->family])
            shifts[sibling->family] = significance_test(&tables[sibling->family]);
        link->is_slow_group = link->usual_transfer > 0 && links_is_slow_group(link, set->time);
        sibling->is_slow =
            link->is_slow_group || shifts[sibling->family][sibling->member].kind == SHIFT_REPEATED;
    }
    for (size_t family = 0; family < search->families; family++) {
        free(tables[family].cells);
        free(shifts[family]);
    }
    free(tables);
    free(shifts);
}

/* When its members usually leave it; UNKNOWN if they need not leave together. */
static int64_t usual_end(const struct collective *collective, int64_t *scratch)
{
    for (size_t m = 0; collective->ends_together && m < collective_size(collective); m++)
        scratch[m] = collective->calls[m]->end;
    return collective->ends_together && !collective->comm->is_channel
               ? select_lower_median(scratch, collective_size(collective))
               : UNKNOWN;
}

static bool *find_late_leavers(const struct search *search, const bool *is_named, int64_t *scratch)
{
    const struct step_set *set = search->set;
    struct time_table table = time_table_of_slices(set, search->measures->ranks, search->numbers);
    table.looks *= DISTINCT_MEASURES;
    size_t *hints = xcalloc(table.members, sizeof *hints);
    VEC_EACH (arrival, set->arrivals) {
        const struct collective *collective = arrival->collective;
        int64_t end = usual_end(collective, scratch);
        for (size_t m = 0; end != UNKNOWN && m < collective_size(collective); m++) {
            int rank_index = collective_rank_index(collective, m);
            const struct rank_summary *summary = &set->alignment->job->ranks.items[rank_index];
            int64_t uncertainty = set->alignment->clocks[rank_index].uncertainty;
            struct interval stay = {end, collective->calls[m]->end};
            if (stay.end - stay.start <= uncertainty)
                continue;
            double late =
                (double)intervals_uncovered_near(&summary->compute, stay, &hints[rank_index]);
            table.cells[rank_index * table.slices +
                        set->slices.items[arrival - set->arrivals.items]] +=
                fmax(late - (double)uncertainty, 0);
        }
    }
    struct shift *shifts = significance_test(&table);
    bool *is_late = xcalloc(table.members, sizeof *is_late);
    for (size_t rank_index = 0; rank_index < table.members; rank_index++)
        is_late[rank_index] = shifts[rank_index].kind == SHIFT_REPEATED && !is_named[rank_index];
    free(hints);
    free(shifts);
    free(table.cells);
    return is_late;
}

/* INT64_MAX if the collective's transfer is not at fault. */
static int64_t limit_for(struct search *search, const struct arrival *arrival,
                         const bool *leaves_late, int64_t *scratch)
{
    const struct collective *collective = arrival->collective;
    int64_t usual = usual_transfer_of(search, collective);
    if (usual != UNKNOWN && sibling_of(search, collective)->is_slow)
        return usual;
    for (size_t m = 0; m < collective_size(collective); m++) {
        int64_t end = leaves_late[collective_rank_index(collective, m)]
                          ? usual_end(collective, scratch)
                          : UNKNOWN;
        if (end != UNKNOWN)
            return max64(end - arrival->time, 0);
    }
    return INT64_MAX;
}

static void set_limits(struct links *links, struct search *search, const bool *leaves_late,
                       int64_t *scratch)
{
    const struct step_set *set = search->set;
    const struct alignment *alignment = set->alignment;
    size_t count = alignment->matching.collectives.count + alignment->p2p.collectives.count;
    links->usual_transfers = xcalloc(count, sizeof(int64_t));
    links->excess = savings_make(search->measures);
    for (size_t i = 0; i < count; i++)
        links->usual_transfers[i] = INT64_MAX;
    VEC_EACH (arrival, set->arrivals) {
        const struct collective *collective = arrival->collective;
        int64_t limit = limit_for(search, arrival, leaves_late, scratch);
        size_t in_table = step_table_step_of(set->table, arrival);
        size_t step = step_table_judged_before(set->table, in_table);
        links->usual_transfers[what_if_collective_index(alignment, collective)] = limit;
        for (size_t m = 0; limit != INT64_MAX && m < collective_size(collective); m++)
            links->excess[collective_rank_index(collective, m) * search->measures->steps + step] +=
                fmax((double)(collective->calls[m]->end - arrival->time) - (double)limit, 0);
    }
}

static int by_falling_loss(const void *a, const void *b)
{
    const struct slow_link *left = a, *right = b;
    int order =
        COMPARE(right->transfer - right->usual_transfer, left->transfer - left->usual_transfer);
    return order ? order : traffic_compare_comms(left->comm, right->comm);
}

void links_index(struct links *links)
{
    VEC_SORT(links->slow, by_falling_loss);
    VEC_EACH (link, links->slow)
        if (link->is_slow_group)
            names_intern(&links->slow_groups, text_of_pointer(&link->comm));
}

struct links links_find(const struct measures *measures, const struct traffic *traffic,
                        const bool *is_named)
{
    struct links links = {0};
    struct search search = {measures, measures->set, traffic,
                            time_table_step_numbers(measures->set),
                            .usual = xcalloc(traffic->rows.count, sizeof(int64_t))};
    int64_t *scratch = xcalloc(measures->ranks, sizeof *scratch);
    find_siblings(&search);
    test_siblings(&search);
    VEC_EACH (sibling, search.siblings)
        if (sibling->is_slow)
            VEC_PUSH(links.slow, sibling->link);
    links_index(&links);
    bool *leaves_late = find_late_leavers(&search, is_named, scratch);
    for (int rank_index = 0; rank_index < (int)measures->ranks; rank_index++)
        if (leaves_late[rank_index])
            VEC_PUSH(links.late_leavers, rank_index);
    if (links.slow.count || links.late_leavers.count)
        set_limits(&links, &search, leaves_late, scratch);
    free(leaves_late);
    free(scratch);
    free(search.numbers);
    free(search.usual);
    names_free(&search.rows);
    names_free(&search.comms);
    VEC_FREE(search.siblings);
    return links;
}

bool links_is_slow_group(const struct slow_link *link, int64_t judged_time)
{
    return (double)link->transfer > SLOW_GROUP_FACTOR * (double)link->usual_transfer &&
           (double)(link->transfer - link->usual_transfer) > SLOW_GROUP_SHARE * (double)judged_time;
}

bool links_have_slow_group(const struct links *links, const struct communicator *comm)
{
    return names_find(&links->slow_groups, text_of_pointer(&comm)) != NO_SUCH_NAME;
}

void links_free(struct links *links)
{
    VEC_FREE(links->slow);
    names_free(&links->slow_groups);
    VEC_FREE(links->late_leavers);
    free(links->usual_transfers);
    free(links->excess);
    *links = (struct links){0};
}
