/* Which findings came and went between two runs. */
#include <stdio.h>

#include "analysis/comparison.h"
#include "tests/unit/unit.h"

struct analysed_run {
    struct job job;
    struct analysis analysis;
};

static void run_init(struct analysed_run *run, enum verdict verdict)
{
    *run = (struct analysed_run){.analysis = {&run->job, .verdict = verdict}};
}

/* Its ranks are the bits that are set. */
static void add(struct analysed_run *run, enum finding_kind kind, unsigned ranks)
{
    struct finding finding = {.kind = kind};
    for (int rank = 0; ranks >> rank; rank++)
        if (ranks >> rank & 1)
            VEC_PUSH(finding.ranks, rank);
    VEC_PUSH(run->analysis.findings.list, finding);
}

/* `expected` has a word for each change. Frees the runs. */
static void assert_fates(struct analysed_run *before, struct analysed_run *after,
                         const char *expected)
{
    struct comparison comparison;
    char fates[128] = "";
    comparison_make(&comparison, &before->analysis, &after->analysis);
    VEC_EACH (change, comparison.findings) {
        size_t used = strlen(fates);
        snprintf(fates + used, sizeof fates - used, "%s%s", used ? " " : "",
                 finding_fate_name(change->fate));
        assert_int_equal(change->in[BEFORE] && change->in[AFTER], change->fate == FATE_KEPT);
    }
    assert_string_equal(fates, expected);
    comparison_free(&comparison);
    findings_free(&before->analysis.findings);
    findings_free(&after->analysis.findings);
    VEC_FREE(before->job.missing_ranks);
    VEC_FREE(after->job.missing_ranks);
}

TEST(a_finding_is_the_same_by_its_kind_and_ranks)
{
    static const struct {
        enum finding_kind kind;
        unsigned before, after;
        const char *fates;
    } cases[] = {
        {FINDING_STALL, 0, 0, "kept"},         {FINDING_STALL, 0x15, 0x12, "kept"},
        {FINDING_STALL, 0x5, 0xa, "gone new"}, {FINDING_STALL, 0x1, 0, "gone new"},
        {FINDING_STALL, 0, 0x1, "gone new"},   {FINDING_SLOW_RANK, 0x2, 0x2, "gone new"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct analysed_run before, after;
        run_init(&before, VERDICT_BALANCED);
        run_init(&after, VERDICT_BALANCED);
        add(&before, FINDING_STALL, cases[i].before);
        add(&after, cases[i].kind, cases[i].after);
        assert_fates(&before, &after, cases[i].fates);
    }
}

TEST(each_finding_has_at_most_one_partner)
{
    struct analysed_run before, after;
    run_init(&before, VERDICT_STRAGGLER);
    run_init(&after, VERDICT_STRAGGLER);
    add(&before, FINDING_STALL, 0);
    add(&before, FINDING_STALL, 0x3);
    add(&after, FINDING_STALL, 0x1);
    add(&after, FINDING_STALL, 0x2);
    assert_fates(&before, &after, "gone kept new");
}

TEST(a_run_in_doubt_does_not_show_that_a_finding_is_absent)
{
    const enum verdict verdicts[] = {VERDICT_INCONCLUSIVE, VERDICT_HANG, VERDICT_STRAGGLER};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            struct analysed_run runs[SIDE_COUNT];
            run_init(&runs[side], verdicts[i]);
            run_init(&runs[!side], VERDICT_BALANCED);
            if (verdicts[i] == VERDICT_STRAGGLER)
                VEC_PUSH(runs[side].job.missing_ranks, 1);
            add(&runs[BEFORE], FINDING_GC, 0);
            add(&runs[BEFORE], FINDING_INPUT, 0);
            add(&runs[AFTER], FINDING_INPUT, 0);
            add(&runs[AFTER], FINDING_LAUNCH, 0);
            assert_fates(&runs[BEFORE], &runs[AFTER],
                         side == AFTER ? "unknown kept new" : "gone kept unknown");
        }
    }
}

RUN_TESTS(cmocka_unit_test(a_finding_is_the_same_by_its_kind_and_ranks),
          cmocka_unit_test(each_finding_has_at_most_one_partner),
          cmocka_unit_test(a_run_in_doubt_does_not_show_that_a_finding_is_absent))
