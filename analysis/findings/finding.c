#include "analysis/findings/finding.h"

#define AS_ROW(kind, detect, compares_ranks) [kind] = {detect, compares_ranks},
static const struct {
    detector *detect;
    bool compares_ranks;
} detectors[] = {DETECTORS(AS_ROW)};

bool findings_detect(finding_vec *findings, const struct step_set *set, const struct judged *judged,
                     const struct traffic *traffic, bool can_compare_ranks)
{
    struct replay replay;
    replay_init(&replay, set);
    struct shortlist shortlist = {0};
    if (can_compare_ranks)
        shortlist_make(&shortlist, &replay);
    const struct detector_input input = {set, judged, traffic, &shortlist, &replay, findings};
    *findings = (finding_vec){0};
    for (enum finding_kind kind = 0; kind < COUNT_OF(detectors); kind++) {
        finding_vec found = {0};
        if (can_compare_ranks || !detectors[kind].compares_ranks)
            detectors[kind].detect(&input, &found);
        VEC_EACH (finding, found) {
            finding->kind = kind;
            finding->gain = finding->fix.edits.count && replay_can_predict(&replay)
                                ? replay_gain(&replay, &finding->fix)
                                : UNKNOWN;
            VEC_PUSH(*findings, *finding);
        }
        VEC_FREE(found);
    }
    shortlist_free(&shortlist);
    replay_free(&replay);
    return shortlist.is_cut_by_clocks;
}

finding_vec findings_of(const finding_vec *findings, enum finding_kind kind)
{
    size_t first = VEC_PARTITION(finding, *findings, finding->kind < kind);
    size_t end = VEC_PARTITION(finding, *findings, finding->kind <= kind);
    return (finding_vec){first < end ? findings->items + first : NULL, .count = end - first};
}

const struct finding *findings_first(const finding_vec *findings, enum finding_kind kind)
{
    return findings_of(findings, kind).items;
}

bool findings_has_slow_link(const finding_vec *findings, const struct communicator *comm)
{
    finding_vec links = findings_of(findings, FINDING_SLOW_LINK);
    VEC_EACH (finding, links)
        if (finding->link.comm == comm)
            return true;
    return false;
}

static void free_finding(struct finding *finding)
{
    VEC_EACH (straggler, finding->stragglers) {
        evidence_free(&straggler->diagnosis.evidence);
        VEC_FREE(straggler->steps);
    }
    VEC_FREE(finding->stragglers);
    VEC_FREE(finding->ranks);
    VEC_FREE(finding->fix.edits);
}

void findings_withdraw(finding_vec *findings, enum finding_kind kind)
{
    VEC_EACH (finding, *findings)
        if (finding->kind == kind)
            free_finding(finding);
    VEC_KEEP(finding, *findings, finding->kind != kind);
}

void findings_withdraw_comparisons(finding_vec *findings)
{
    for (enum finding_kind kind = 0; kind < COUNT_OF(detectors); kind++)
        if (detectors[kind].compares_ranks)
            findings_withdraw(findings, kind);
}

void findings_free(finding_vec *findings)
{
    VEC_EACH (finding, *findings)
        free_finding(finding);
    VEC_FREE(*findings);
}
