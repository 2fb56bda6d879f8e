#include "report/json/json_findings.h"

#include <math.h>

#include "report/common/format.h"
#include "report/json/json_fields.h"
#include "report/prose/finding_text.h"
#include "report/prose/site_text.h"

static void add_where(cJSON *entry, const struct where *where)
{
    static const char *const threads[] = {
        [IN_MAIN_THREAD] = "main", [IN_OTHER_THREAD] = "gil_holder", [IN_WORKER] = "worker"};
    if (where->outcome != WHERE_FOUND) {
        cJSON_AddNullToObject(entry, "where");
        return;
    }
    struct location at = stacks_location(&where->tree.stacks, where->frame);
    cJSON *place = cJSON_AddObjectToObject(entry, "where");
    add_text(place, "file", xstrndup(at.file.bytes, at.file.length));
    add_int(place, "line", at.line ? at.line : UNKNOWN);
    add_text(place, "function", xstrndup(at.function.bytes, at.function.length));
    add_text(place, "call",
             where->call ? site_text_call(stacks_location(&where->tree.stacks, where->call))
                         : NULL);
    add_string(place, "thread", threads[where->thread]);
    add_int(place, "own_ns", to_time(where->tally.time[SIDE_OWN]));
    add_int(place, "usual_ns",
            where->is_compared ? to_time(where->tally.time[SIDE_USUAL]) : UNKNOWN);
    add_int(place, "samples",
            where->tally.samples[SIDE_OWN] > 0 ? llround(where->tally.samples[SIDE_OWN]) : UNKNOWN);
}

static void add_host_load(cJSON *entry, const struct host_load *host)
{
    if (!host->is_judged) {
        cJSON_AddNullToObject(entry, "host_load");
        return;
    }
    cJSON *loads = cJSON_AddObjectToObject(entry, "host_load");
    for (enum host_load_kind kind = 0; kind < HOST_LOAD_COUNT; kind++) {
        const struct load *load = &host->loads[kind];
        cJSON *object = cJSON_AddObjectToObject(loads, host_load_name(kind));
        add_string(object, "judgement", load_judgement_name(load->judgement));
        if (kind == LOAD_PAGING) {
            add_rounded(object, "own", load->value[SIDE_OWN], 2);
            add_rounded(object, "usual", load->value[SIDE_USUAL], 2);
        } else {
            add_int(object, "own_ns", to_time(load->value[SIDE_OWN]));
            add_int(object, "usual_ns", to_time(load->value[SIDE_USUAL]));
        }
    }
}

static void add_network_load(cJSON *entry, const struct network_load *network)
{
    add_rounded(entry, "tcp_retransmitted", network->retransmitter ? network->retransmitted : NAN,
                5);
    add_int(entry, "link_errors", network->with_errors ? to_time(network->link_errors) : UNKNOWN);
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
    add_rounded(entry, "gain_share",
                (double)finding->gain.value /
                    (double)finding_whole_time(finding, analysis->judged.time),
                4);
    add_string(entry, "gain_basis", gain_basis_name(finding->gain.basis));
    add_where(entry, &finding_site(finding, 0)->where);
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
    add_host_load(entry, &finding_site(finding, 0)->host);
    add_network_load(entry, &finding_site(finding, 0)->network);
    add_evidence(entry, "evidence", &finding->evidence, "own", "usual");
}

void json_findings_add(cJSON *root, const struct analysis *analysis)
{
    cJSON *list = cJSON_AddArrayToObject(root, "findings");
    VEC_EACH (finding, analysis->findings.list)
        json_finding_fill(add_entry(list), analysis, finding);
}
