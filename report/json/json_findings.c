#include "report/json/json_findings.h"

#include <math.h>

#include "report/common/format.h"
#include "report/json/json_fields.h"
#include "report/prose/finding_text.h"

/* Frees the text. */
static void add_text(cJSON *object, const char *key, char *text)
{
    add_string(object, key, text);
    free(text);
}

static void add_onset(cJSON *entry, const struct analysis *analysis, const struct finding *finding)
{
    if (finding->onset == 0) {
        cJSON_AddNullToObject(entry, "onset");
        return;
    }
    int64_t start = analysis_step_start(analysis, finding->onset);
    int64_t wall = alignment_wall_time(analysis->alignment, start);
    cJSON *onset = cJSON_AddObjectToObject(entry, "onset");
    add_int(onset, "step", analysis_judged_step(analysis, finding->onset));
    add_int(onset, "time_ns", start - analysis->start);
    add_string(onset, "time_of_day", wall == UNKNOWN ? NULL : format_time_of_day(wall).text);
    add_int(onset, "gain_ns_per_step", finding->gain_since_onset);
}

void json_finding_fill(cJSON *entry, const struct analysis *analysis, const struct finding *finding)
{
    add_string(entry, "kind", finding_kind_name(finding->kind));
    add_ranks(entry, "ranks", &finding->ranks);
    add_string(entry, "cause", cause_name(finding->cause));
    add_int(entry, "gain_ns_per_step", analysis_per_step(analysis, finding->gain.value));
    add_int(entry, "gain_low_ns", analysis_per_step(analysis, finding->gain.low));
    add_int(entry, "gain_high_ns", analysis_per_step(analysis, finding->gain.high));
    add_rounded(entry, "gain_share", (double)finding->gain.value / (double)analysis->judged.time,
                4);
    add_string(entry, "gain_basis", gain_basis_name(finding->gain.basis));
    cJSON_AddNullToObject(entry, "where");
    add_text(entry, "title", finding_text_title(analysis, finding));
    add_text(entry, "summary", finding_text_summary(analysis, finding));
    add_text(entry, "check", finding_text_check(analysis, finding));
    add_onset(entry, analysis, finding);
    add_int(entry, "own_ns", finding->own);
    add_int(entry, "usual_ns", finding->usual);
    add_rounded(entry, "count", finding->count, 1);
    add_rounded(entry, "size_correlation",
                finding->kind == FINDING_IMBALANCE ? finding->sizes.correlation : NAN, 3);
    add_int(entry, "bubble_gain_ns_per_step",
            finding->bubble ? analysis_per_step(analysis, finding->bubble) : UNKNOWN);
    add_string(entry, "host", finding->host);
    add_evidence(entry, "evidence", &finding->evidence, "own", "usual");
}

void json_findings_add(cJSON *root, const struct analysis *analysis)
{
    cJSON *list = cJSON_AddArrayToObject(root, "findings");
    VEC_EACH (finding, analysis->findings.list)
        json_finding_fill(add_entry(list), analysis, finding);
}
