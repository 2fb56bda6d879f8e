#include "merger/comms.h"

#include "base/names.h"
#include "merger/infer_members.h"

char *team_key(const struct job *job, const struct group *group)
{
    const char *name = group->named ? group->name : "";
    if (group->size == job->world_size)
        return xformat("%s/all", name);
    if (group->members.count)
        return xformat("%s/%llx", name,
                       (unsigned long long)hash_bytes(HASH_SEED, group->members.items,
                                                      group->members.count * sizeof(int)));
    return group->named ? xformat("%s/%d", name, group->size) : NULL;
}

static int by_start(const void *a, const void *b)
{
    /* A digest's calls are sorted, so their addresses are too. */
    return COMPARE(*(const struct call *const *)a, *(const struct call *const *)b);
}

/* Nameless communicators with the same members cannot be told apart, and share a lane. */
static void join_team(struct team *team, struct lane lane)
{
    if (team->lanes.count == 0 || VEC_LAST(team->lanes).slot != lane.slot) {
        VEC_PUSH(team->lanes, lane);
        return;
    }
    struct lane *shared = &VEC_LAST(team->lanes);
    VEC_EACH (call, lane.calls)
        VEC_PUSH(shared->calls, *call);
    VEC_SORT(shared->calls, by_start);
    VEC_FREE(lane.calls);
}

static void place_lanes(const struct job *job, int slot, struct names *keys, team_vec *teams,
                        lane_vec *unplaced)
{
    const struct digest *digest = &job->ranks.items[slot];
    struct lane *lanes = xcalloc(digest->groups.count, sizeof *lanes);
    VEC_EACH (call, digest->calls)
        if (call->end != UNKNOWN)
            VEC_PUSH(lanes[call->group].calls, call);
    for (size_t i = 0; i < digest->groups.count; i++) {
        struct lane lane = lanes[i];
        lane.slot = slot;
        lane.group = &digest->groups.items[i];
        lane.exact_sequence = job->run != NULL;
        char *key = lane.calls.count ? team_key(job, lane.group) : NULL;
        if (key) {
            size_t index = names_intern(keys, text_of(key));
            if (index == teams->count)
                VEC_PUSH(*teams, (struct team){.name = lane.group->name});
            join_team(&teams->items[index], lane);
        } else if (lane.calls.count) {
            VEC_PUSH(*unplaced, lane);
        }
        free(key);
    }
    free(lanes);
}

static int by_slot(const void *a, const void *b)
{
    return COMPARE(((const struct lane *)a)->slot, ((const struct lane *)b)->slot);
}

static void move_lane(struct team *team, struct lane *lane)
{
    VEC_PUSH(team->lanes, *lane);
    memset(&lane->calls, 0, sizeof lane->calls);
}

static bool has_vacancy(const struct job *job, const struct team *team, const struct lane *lane)
{
    const struct group *group = team->lanes.items[0].group;
    int rank = job->ranks.items[lane->slot].rank;
    if (lane->group->by_kernels_alone ||
        bsearch(lane, team->lanes.items, team->lanes.count, sizeof *lane, by_slot))
        return false;
    return group->size == job->world_size ||
           (group->members.count &&
            bsearch(&rank, group->members.items, group->members.count, sizeof rank, compare_int));
}

/* One rank's trace may lack the group arguments that its peers' have. */
static void fill_vacancies(const struct job *job, lane_vec *unplaced, team_vec *teams)
{
    VEC_EACH (lane, *unplaced) {
        struct team *best = NULL;
        size_t most_pairs = lane->calls.count / 2;
        VEC_EACH (team, *teams) {
            if (!has_vacancy(job, team, lane))
                continue;
            struct pairing pairing = pair_lanes(team->lanes.items, lane);
            free(pairing.partner);
            best = pairing.count > most_pairs ? team : best;
            most_pairs = pairing.count > most_pairs ? pairing.count : most_pairs;
        }
        if (best) {
            move_lane(best, lane);
            VEC_SORT(best->lanes, by_slot);
        }
    }
}

/* The latest team that makes the same calls on the same stream, or NULL. */
static const struct team *sibling_of(const team_vec *teams, const struct lane *founder)
{
    for (size_t i = teams->count; i--;) {
        const struct lane *lane = teams->items[i].lanes.items;
        if (teams->items[i].inferred && strcmp(lane->group->name, founder->group->name) == 0 &&
            calls_look_alike(lane->calls.items[0], founder->calls.items[0]))
            return &teams->items[i];
    }
    return NULL;
}

/* Kernels run among the members of some process group, so one with the same members confirms. */
static bool has_known_members(const struct job *job, const struct team *team)
{
    VEC_EACH (group, job->ranks.items[team->lanes.items->slot].groups) {
        size_t same = 0;
        while (group->members.count == team->lanes.count && same < team->lanes.count &&
               group->members.items[same] == job->ranks.items[team->lanes.items[same].slot].rank)
            same++;
        if (same == team->lanes.count)
            return true;
    }
    return false;
}

/* Returns how many of the teams rest on more than the assumption that all ranks are members. */
static size_t infer_teams(const struct job *job, lane_vec *unplaced, team_vec *teams)
{
    for (size_t subgroups = 0;;) {
        struct lane *founder = NULL;
        VEC_EACH (lane, *unplaced)
            if (lane->calls.count > (founder ? founder->calls.count : 0))
                founder = lane;
        if (!founder)
            return subgroups;
        int size = founder->group->size;
        const struct team *sibling = sibling_of(teams, founder);
        applicant_vec applicants = applicants_find(job, founder, unplaced, sibling);
        int64_t jitter = applicants_jitter(&applicants);
        struct team team = {.name = founder->group->name,
                            .inferred = true,
                            .jitter = sibling ? (3 * sibling->jitter + jitter) / 4 : jitter};
        move_lane(&team, founder);
        VEC_EACH (applicant, applicants)
            move_lane(&team, applicant->lane);
        VEC_SORT(team.lanes, by_slot);
        bool subgroup = team.lanes.count > 1 && team.lanes.count < job->ranks.count;
        /* With files missing, a sibling's member can take an absent member's place unnoticed. */
        bool gaps =
            job->missing_ranks.count && unplaced->count > job->ranks.count && job->ranks.count > 2;
        team.guessed = gaps || (subgroup && (int)team.lanes.count != size);
        team.is_confirmed = team_is_by_kernels_alone(&team) && has_known_members(job, &team);
        team.guessed &= !team.is_confirmed;
        subgroups += (subgroup || team.guessed) && !team_is_by_kernels_alone(&team);
        VEC_PUSH(*teams, team);
        VEC_FREE(applicants);
    }
}

void teams_find(struct job *job, int64_t clock_slack, team_vec *teams)
{
    struct names keys = {0};
    lane_vec unplaced = {0};
    for (size_t slot = 0; slot < job->ranks.count; slot++)
        place_lanes(job, (int)slot, &keys, teams, &unplaced);
    VEC_EACH (lane, unplaced)
        lane->clock_slack = clock_slack;
    fill_vacancies(job, &unplaced, teams);
    size_t guessed = infer_teams(job, &unplaced, teams);
    if (guessed && clock_slack == UNKNOWN)
        WARN(&job->warnings,
             "%s and its peers do not list their process groups' members; those of %zu "
             "group%s were inferred from timing.",
             digest_path(job->ranks.items), guessed, plural(guessed));
    VEC_EACH (team, *teams) {
        int size = 0;
        VEC_EACH (lane, team->lanes)
            size = (int)max64(size, lane->group->size);
        team->incomplete =
            !team->is_confirmed && team->lanes.count < (size_t)(size ? size : job->world_size);
    }
    names_free(&keys);
    VEC_FREE(unplaced);
}

void teams_free(team_vec *teams)
{
    VEC_EACH (team, *teams) {
        VEC_EACH (lane, team->lanes)
            VEC_FREE(lane->calls);
        VEC_FREE(team->lanes);
    }
    VEC_FREE(*teams);
}
