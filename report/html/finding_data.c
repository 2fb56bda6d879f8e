#include "report/html/finding_data.h"

#include <math.h>

#include "report/html/flame_data.h"
#include "report/json/json_fields.h"
#include "report/prose/finding_text.h"
#include "report/prose/headline.h"

#define MAX_BARS 120
#define MAX_STRAGGLERS 2

static void push_number(cJSON *list, double value)
{
    cJSON_AddItemToArray(list, cJSON_CreateNumber(value));
}

static void add_body(cJSON *entry, const struct analysis *analysis, const struct finding *finding)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out) {
        finding_text_write_body(out, analysis, finding, MAX_STRAGGLERS);
        fclose(out);
    }
    add_string(entry, "body", text ? text : "");
    free(text);
}

/* In a step; or for a job without steps, in the judged time. */
static void add_gain(cJSON *entry, const struct judged *judged, const struct gain *gain)
{
    int64_t steps = max64((int64_t)judged->steps, 1);
    add_int(entry, "gain_ns", gain->value / steps);
    add_int(entry, "low_ns", gain->low / steps);
    add_int(entry, "high_ns", gain->high / steps);
}

/* The rank that is latest in a judged step, if by at least that much; or UNKNOWN. */
static int64_t latest_rank(const struct analysis *analysis, size_t step, double least)
{
    const struct step_table *table = &analysis->table;
    int64_t rank = UNKNOWN;
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        int64_t late =
            analysis->lateness[rank_index * table->steps.count + table->judged.items[step]];
        if (late != UNKNOWN && (double)late > least) {
            least = (double)late;
            rank = analysis->ranks.items[rank_index].summary->rank;
        }
    }
    return rank;
}

/* Steps that share a bar give their mean, but for a stall, which a mean would flatten. */
static void add_bar(cJSON *bars, const struct analysis *analysis, const struct finding *finding,
                    size_t first, size_t end)
{
    const struct step_table *table = &analysis->table;
    const double *gains = finding->gain.by_step;
    cJSON *bar = add_entry(bars);
    add_int(bar, "first", analysis_judged_step(analysis, first));
    add_int(bar, "last", analysis_last_judged_step(analysis, end - 1));
    if (finding->kind == FINDING_STALL) {
        for (size_t step = first; step < end; step++)
            first = gains[step] > gains[first] ? step : first;
        end = first + 1;
    }
    double length = 0;
    for (size_t step = first; step < end; step++)
        length += (double)table->steps.items[table->judged.items[step]].length;
    length /= (double)(end - first);
    add_int(bar, "step_ns", to_time(length));
    double gain = fmin(fmax(stats_mean(gains + first, end - first), 0), length);
    add_int(bar, "gain_ns", to_time(gain));
    add_int(bar, "latest_rank",
            end - first == 1 ? latest_rank(analysis, first, gain / 2) : UNKNOWN);
}

static void add_steps(cJSON *entry, const struct analysis *analysis, const struct finding *finding)
{
    size_t steps = analysis->judged.steps ? analysis->table.judged.count : 0,
           each = (steps + MAX_BARS - 1) / MAX_BARS;
    cJSON *bars = cJSON_AddArrayToObject(entry, "by_step");
    for (size_t first = 0, end = 0; first < steps; first = end) {
        /* No bar mixes steps from before and after the onset. */
        size_t limit = first < finding->onset ? finding->onset : steps;
        end = first + each < limit ? first + each : limit;
        add_bar(bars, analysis, finding, first, end);
    }
    add_int(entry, "steps_in_bar", (int64_t)(each * analysis_resolution(analysis)));
}

static void add_finding(cJSON *list, const struct analysis *analysis, const struct finding *finding)
{
    cJSON *entry = add_entry(list);
    add_body(entry, analysis, finding);
    add_gain(entry, &analysis->judged, &finding->gain);
    add_steps(entry, analysis, finding);
    cJSON_AddBoolToObject(entry, "is_unsampled", finding->unsampled_steps > 0);
    flame_data_add(entry, analysis, finding);
    cJSON *by_rank = cJSON_AddArrayToObject(entry, "by_rank");
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++)
        push_number(by_rank, finding->by_rank ? round(fmax(finding->by_rank[rank_index], 0)) : 0);
    cJSON *samples = cJSON_AddArrayToObject(entry, "samples");
    VEC_EACH (sample, finding->sizes.samples) {
        cJSON *point = add_entry(samples);
        add_rounded(point, "size", sample->size, 4);
        add_rounded(point, "work", sample->work, 4);
    }
}

void finding_data_add(cJSON *root, const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    char *caveats = headline_make(analysis, HEADLINE_WITHOUT_FINDINGS);
    add_string(root, "caveats", caveats);
    free(caveats);
    add_int(root, "step_or_run_ns", judged->steps ? judged->step_time : judged->time);
    cJSON *list = cJSON_AddArrayToObject(root, "findings");
    VEC_EACH (finding, analysis->findings.list)
        add_finding(list, analysis, finding);
}
