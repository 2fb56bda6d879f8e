#include "cli/fail_on.h"

#include "cli/options.h"
#include "cli/spelling.h"

#define WORDS "finding, hang, crash, inconclusive, or a kind of finding such as slow_rank"

static bool take_word(struct fail_on *fail_on, struct text word)
{
    static const char *const kinds[] = {FINDING_KINDS(AS_NAME)};
    struct guess guess = {.word = word};
    bool any_finding = false;
    const struct {
        const char *name;
        bool *flag;
    } flags[] = {{"finding", &any_finding},
                 {"hang", &fail_on->hang},
                 {"crash", &fail_on->crash},
                 {"inconclusive", &fail_on->inconclusive}};
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        spelling_consider(&guess, flags[i].name);
        if (text_is(word, flags[i].name))
            is_known = *flags[i].flag = true;
    }
    for (unsigned kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        spelling_consider(&guess, kinds[kind]);
        if (any_finding || text_is(word, kinds[kind])) {
            fail_on->findings |= 1U << kind;
            is_known = true;
        }
    }
    if (!is_known && guess.best)
        usage_error("report", "--fail-on does not know \"%.*s\"; did you mean %s?",
                    (int)word.length, word.bytes, guess.best);
    else if (!is_known)
        usage_error("report", "--fail-on takes " WORDS ", not \"%.*s\"", (int)word.length,
                    word.bytes);
    return is_known;
}

bool fail_on_parse(struct fail_on *fail_on, const char *list)
{
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",");
        if (!take_word(fail_on, (struct text){list, length}))
            return false;
        if (!list[length])
            return true;
    }
}

/* Why something that is listed can be neither found nor ruled out; or NULL. */
static const char *doubt_of(const struct fail_on *fail_on, const struct analysis *analysis)
{
    bool asks_all = !fail_on->findings && !fail_on->hang && !fail_on->crash;
    bool asks_findings = fail_on->findings || asks_all, asks_end = fail_on->hang || fail_on->crash;
    enum hang_status status = analysis->hang.status;
    if (asks_findings && analysis->verdict == VERDICT_HANG)
        return "the job hung, which hides findings";
    if (asks_findings && analysis->verdict == VERDICT_INCONCLUSIVE)
        return "the verdict is inconclusive";
    if (asks_end && !job_provides(analysis->job, HAS_OPEN_CALLS))
        return "only rank files show hangs and crashes";
    if ((fail_on->hang || asks_all) && (status == HANG_UNPROVEN || status == HANG_NOT_YET))
        return "the job may be stuck";
    return analysis->job->missing_ranks.count ? "some ranks have no file" : NULL;
}

bool fail_on_applies(const struct fail_on *fail_on, const struct analysis *analysis)
{
    if (!fail_on->findings && !fail_on->hang && !fail_on->crash && !fail_on->inconclusive)
        return false;
    bool applies = (fail_on->hang && analysis->verdict == VERDICT_HANG) ||
                   (fail_on->crash && analysis->crash.first);
    VEC_EACH (finding, analysis->findings.list)
        applies |= fail_on->findings >> finding->kind & 1;
    applies |=
        fail_on->findings >> FINDING_SLOWDOWN & 1 && earlier_steps_lasting(&analysis->earlier);
    const char *doubt = applies ? NULL : doubt_of(fail_on, analysis);
    if (doubt)
        say("%s--fail-on cannot clear this job: %s.%s",
            fail_on->inconclusive ? "" : "warning: ", doubt,
            fail_on->inconclusive ? "" : " Add \"inconclusive\" to its list to fail on that.");
    return applies || (doubt && fail_on->inconclusive);
}
