/* Finds the run and the ranks. A log names only its host and pid, and its index in communicators.
 */
#include "trace/inspector/inspector_run.h"

size_t linked_sets_find(struct linked_sets *sets, size_t summary)
{
    while (sets->parents.count <= summary)
        VEC_PUSH(sets->parents, sets->parents.count);
    size_t *parents = sets->parents.items;
    while (parents[summary] != summary)
        summary = parents[summary] = parents[parents[summary]];
    return summary;
}

void linked_sets_link(struct linked_sets *sets, size_t summary, const struct group *group)
{
    size_t comm = names_intern(&sets->comms, text_of(group->name));
    if (comm == sets->first_members.count)
        VEC_PUSH(sets->first_members, summary);
    size_t own = linked_sets_find(sets, summary),
           first = linked_sets_find(sets, sets->first_members.items[comm]);
    sets->parents.items[own] = first;
}

void linked_sets_free(struct linked_sets *sets)
{
    VEC_FREE(sets->parents);
    VEC_FREE(sets->first_members);
    names_free(&sets->comms);
}

struct placed {
    struct interval time; /* of all that it is linked to */
    struct rank_summary summary;
};

static int by_linked_start(const void *a, const void *b)
{
    return COMPARE(((const struct placed *)a)->time.start, ((const struct placed *)b)->time.start);
}

/* NCCL's hashes differ from run to run. Processes that share none but worked at one time stay
 * together, as they may be the stages of a pipeline. Returns where each run begins. */
static index_vec sort_into_runs(summary_vec *ranks)
{
    struct linked_sets sets = {0};
    VEC(struct placed) placed = {0};
    index_vec firsts = {0};
    for (size_t i = 0; i < ranks->count; i++) {
        VEC_PUSH(placed, (struct placed){ranks->items[i].window, ranks->items[i]});
        VEC_EACH (group, ranks->items[i].groups)
            linked_sets_link(&sets, i, group);
    }
    VEC_EACH (own, placed) {
        struct placed *root = &placed.items[linked_sets_find(&sets, own - placed.items)];
        root->time = interval_hull(root->time, own->time);
    }
    VEC_EACH (own, placed)
        own->time = placed.items[linked_sets_find(&sets, own - placed.items)].time;
    VEC_SORT(placed, by_linked_start);
    int64_t end = INT64_MIN;
    VEC_EACH (own, placed) {
        if (own->time.start > end)
            VEC_PUSH(firsts, own - placed.items);
        end = max64(end, own->time.end);
        ranks->items[own - placed.items] = own->summary;
    }
    VEC_FREE(placed);
    linked_sets_free(&sets);
    return firsts;
}

static int by_falling_events(const void *a, const void *b)
{
    const struct rank_summary *left = a, *right = b;
    return left->event_count != right->event_count
               ? COMPARE(right->event_count, left->event_count)
               : COMPARE(strlen(summary_path(left)), strlen(summary_path(right)));
}

/* Of two that hold the same place in a communicator, the fuller counts. */
static void drop_copies(summary_vec *ranks, string_vec *warnings)
{
    struct names places = {0};
    index_vec holders = {0};
    bool *is_copy = xcalloc(ranks->count, sizeof *is_copy);
    VEC_SORT(*ranks, by_falling_events);
    for (size_t i = 0; i < ranks->count; i++) {
        VEC_EACH (group, ranks->items[i].groups) {
            char key[96];
            snprintf(key, sizeof key, "%s %d", group->name, group->own_index);
            size_t place = names_intern(&places, text_of(key));
            if (place >= holders.count)
                VEC_PUSH(holders, i);
            size_t holder = holders.items[place];
            if (holder == i || is_copy[holder])
                continue;
            WARN(warnings, "%s: left out, as %s holds the same member of %s.",
                 summary_path(&ranks->items[i]), summary_path(&ranks->items[holder]), group->name);
            is_copy[i] = true;
            break;
        }
    }
    for (size_t i = 0; i < ranks->count; i++)
        if (is_copy[i])
            summary_free(&ranks->items[i]);
    VEC_KEEP(summary, *ranks, !is_copy[summary - ranks->items]);
    free(is_copy);
    VEC_FREE(holders);
    names_free(&places);
}

static int by_host_and_pid(const void *a, const void *b)
{
    const struct rank_summary *left = a, *right = b;
    int order = strverscmp(left->host, right->host);
    order = order ? order : COMPARE(left->origin.process, right->origin.process);
    return order ? order : COMPARE(left->sources.items->process, right->sources.items->process);
}

/* The name of the first of the largest communicators that all are in, or NULL. */
static const char *find_world(const summary_vec *ranks, int *largest)
{
    struct names comms = {0};
    index_vec members = {0};
    const char *world = NULL;
    *largest = 0;
    VEC_EACH (summary, *ranks)
        VEC_EACH (group, summary->groups)
            *largest = (int)max64(*largest, group->size);
    VEC_EACH (summary, *ranks) {
        VEC_EACH (group, summary->groups) {
            size_t comm = names_intern(&comms, text_of(group->name));
            if (comm >= members.count)
                VEC_PUSH(members, 0);
            members.items[comm] += group->size == *largest;
            if (!world && members.items[comm] == ranks->count)
                world = group->name;
        }
    }
    VEC_FREE(members);
    names_free(&comms);
    return world;
}

/* False if no communicator gives the ranks. */
static bool number_ranks(summary_vec *ranks)
{
    int largest;
    VEC_SORT(*ranks, by_host_and_pid);
    const char *world = find_world(ranks, &largest);
    VEC_EACH (summary, *ranks) {
        summary->rank = (int)(summary - ranks->items);
        summary->world_size = world ? largest : (int)max64(largest, (int64_t)ranks->count);
        VEC_EACH (group, summary->groups)
            if (world && strcmp(group->name, world) == 0)
                summary->rank = group->own_index;
        if (!world) {
            char *host = xformat("%s, pid %d", summary->host, (int)summary->origin.process);
            free(summary->host);
            summary->host = host;
        }
        /* Its pid may be the same in another run. */
        summary->origin.process = text_hash(text_of(summary->groups.items->name), 0) | 1;
    }
    return world;
}

/* --run chooses among whole files, and tells runs apart by a rank that is in all of them. */
static bool can_be_chosen(const summary_vec *ranks, const index_vec *firsts)
{
    struct names paths = {0};
    size_t run = 0, earlier_paths = 0, with_rank_0 = 0;
    bool share_files = false;
    for (size_t i = 0; i < ranks->count; i++) {
        if (run < firsts->count && firsts->items[run] == i)
            run++, earlier_paths = names_count(&paths);
        share_files |=
            names_intern(&paths, text_of(summary_path(&ranks->items[i]))) < earlier_paths;
        with_rank_0 += ranks->items[i].rank == 0;
    }
    names_free(&paths);
    return !share_files && with_rank_0 == firsts->count;
}

summary_vec inspector_find_newest_run(summary_vec *ranks, string_vec *warnings)
{
    drop_copies(ranks, warnings);
    index_vec firsts = sort_into_runs(ranks);
    summary_vec run = {0};
    bool has_world = true;
    for (size_t i = 0; i < firsts.count; i++) {
        size_t end = i + 1 < firsts.count ? firsts.items[i + 1] : ranks->count;
        run = (summary_vec){ranks->items + firsts.items[i], .count = end - firsts.items[i]};
        has_world = number_ranks(&run);
    }
    if (!has_world)
        WARN(warnings,
             "%s and the others share no communicator that gives their ranks, so they are numbered "
             "by host and pid. Go by those, as the job's own numbers may differ.",
             summary_path(run.items));
    if (firsts.count > 1 && !can_be_chosen(ranks, &firsts)) {
        WARN(warnings,
             "Read the newest run, and left out %zu older, as in %s. To read one, give only its "
             "lines.",
             firsts.count - 1, summary_path(ranks->items));
        for (struct rank_summary *older = ranks->items; older < run.items; older++)
            summary_free(older);
        run.items = memmove(ranks->items, run.items, run.count * sizeof *run.items);
        ranks->count = run.count;
    }
    VEC_FREE(firsts);
    return run;
}
