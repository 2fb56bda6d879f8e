#include "watch/alerts/metrics.h"

#include <math.h>
#include <stdio.h>

#define LONGEST_VALUE 255 /* as of a host's name */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/* A list of labels has a comma after each. */
static void add_label(byte_vec *labels, struct text name, const char *value)
{
    char *shown = make_printable(xstrndup(value, strnlen(value, LONGEST_VALUE)));
    bytes_add(labels, name);
    bytes_add(labels, text_of("=\""));
    for (const char *at = shown; *at; at++) {
        if (*at == '\\' || *at == '"')
            VEC_PUSH(*labels, '\\');
        VEC_PUSH(*labels, *at);
    }
    bytes_add(labels, text_of("\","));
    free(shown);
}

bool metrics_add_label(struct metric_labels *labels, const char *pair, struct error *error)
{
    static const char *const own[] = {"rank", "host", "kind", "status", "verdict", "run"};
    struct text name = {pair, strspn(pair, NAME_CHARACTERS)};
    if (name.length == 0 || pair[name.length] != '=' || (*pair >= '0' && *pair <= '9') ||
        text_starts(name, "__"))
        return FAIL(error, "--label takes NAME=VALUE, such as training=llama, not \"%s\"", pair);
    char *later = xformat(",%.*s=\"", (int)name.length, pair);
    bool is_taken =
        text_starts(text_of(labels->list), later + 1) || text_has(text_of(labels->list), later);
    free(later);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        is_taken |= text_is(name, own[i]);
    if (is_taken)
        return FAIL(error, "--label: the metrics have a label \"%.*s\" already", (int)name.length,
                    pair);
    byte_vec added = {0};
    add_label(&added, name, pair + name.length + 1);
    bool fits = strlen(labels->list) + added.count < sizeof labels->list;
    if (fits)
        strncat(labels->list, added.items, added.count);
    VEC_FREE(added);
    return fits || FAIL(error, "--label: the labels together are over 1,000 bytes long");
}

struct page {
    byte_vec text;
    struct text common;
    byte_vec labels;  /* of the next sample */
    const char *name; /* of the metric being written */
};

static void begin(struct page *page, const char *name, const char *help)
{
    char *lines = xformat("# HELP ddptrace_%s %s\n# TYPE ddptrace_%s %s\n", name, help, name,
                          string_ends(name, "_total") ? "counter" : "gauge");
    bytes_add(&page->text, text_of(lines));
    free(lines);
    page->name = name;
}

static void label(struct page *page, const char *name, const char *value)
{
    add_label(&page->labels, text_of(name), value ? value : "");
}

static void sample(struct page *page, double value)
{
    char number[32];
    bytes_add(&page->text, text_of("ddptrace_"));
    bytes_add(&page->text, text_of(page->name));
    bytes_add(&page->labels, page->common);
    if (page->labels.count) {
        VEC_PUSH(page->text, '{');
        bytes_add(&page->text, text_in(&page->labels));
        VEC_LAST(page->text) = '}';
    }
    snprintf(number, sizeof number, " %.15g\n", value);
    bytes_add(&page->text, text_of(number));
    page->labels.count = 0;
}

/* What is not known has no sample. */
static void add_single(struct page *page, const char *name, const char *help, int64_t value,
                       int64_t unit)
{
    begin(page, name, help);
    if (value != UNKNOWN)
        sample(page, (double)value / (double)unit);
}

static void add_choice(struct page *page, const char *name, const char *const *choices,
                       size_t count, size_t chosen)
{
    for (size_t i = 0; i < count; i++) {
        label(page, name, choices[i]);
        sample(page, i == chosen);
    }
}

static void add_job(struct page *page, const struct watch_state *state)
{
    static const char *const statuses[] = {WATCH_STATUSES(AS_NAME)};
    static const char *const verdicts[] = {VERDICTS(AS_NAME)};
    add_single(page, "last_update_timestamp_seconds",
               "When watch last looked. If this is old, so is every other metric.",
               clock_now_ns(CLOCK_REALTIME) / MILLISECOND, SECOND / MILLISECOND);
    begin(page, "run_info", "The name of the run that is followed.");
    if (state->run) {
        label(page, "run", state->run);
        sample(page, 1);
    }
    begin(page, "status", "1 for the state that the job is in.");
    add_choice(page, "status", statuses, COUNT_OF(statuses), state->status);
    begin(page, "verdict", "1 for the verdict on the recent steps.");
    add_choice(page, "verdict", verdicts, COUNT_OF(verdicts), state->verdict);
    add_single(page, "hung", "Whether the job hangs.", state->is_hung, 1);
    add_single(page, "step_seconds", "The usual time of the newest steps.", state->step_time,
               SECOND);
    add_single(page, "step", "The number of the last step that was judged.", state->step, 1);
    add_single(page, "data_age_seconds", "The time since a rank file last grew.", state->data_age,
               SECOND);
    int64_t seen = 0, silent = 0;
    VEC_EACH (rank, state->ranks) {
        seen += rank->has_file;
        silent += rank->is_silent;
    }
    add_single(page, "world_size", "The ranks of the job.",
               state->ranks.count ? (int64_t)state->ranks.count : UNKNOWN, 1);
    add_single(page, "ranks_seen", "The ranks that have a file.", seen, 1);
    add_single(page, "ranks_silent", "The ranks whose file has stopped growing.", silent, 1);
}

static void add_findings(struct page *page, const struct watch_state *state)
{
    static const char *const kinds[] = {FINDING_KINDS(AS_NAME)};
    static const char *const metrics[][2] = {
        {"findings", "The findings of a kind."},
        {"finding_gain_seconds", "What a step would gain from the largest finding of a kind."},
        {"finding_gain_ratio", "The share of the time that the largest finding of a kind costs."}};
    double values[FINDING_KIND_COUNT][COUNT_OF(metrics)] = {0};
    VEC_EACH (finding, state->findings) {
        double *own = values[finding->kind];
        if (++own[0] > 1)
            continue;
        own[1] = finding->gain == UNKNOWN ? NAN : (double)finding->gain / SECOND;
        own[2] = finding->share;
    }
    for (size_t metric = 0; metric < COUNT_OF(metrics); metric++) {
        begin(page, metrics[metric][0], metrics[metric][1]);
        for (int kind = 0; kind < FINDING_KIND_COUNT; kind++) {
            if (!isfinite(values[kind][metric]))
                continue;
            label(page, "kind", kinds[kind]);
            sample(page, values[kind][metric]);
        }
    }
}

static void add_of_rank(struct page *page, const struct watch_state *state,
                        const struct watch_rank *rank, int64_t value, int64_t unit)
{
    char number[24];
    if (value == UNKNOWN)
        return;
    snprintf(number, sizeof number, "%td", rank - state->ranks.items);
    label(page, "rank", number);
    label(page, "host", rank->host);
    sample(page, (double)value / (double)unit);
}

static void add_ranks(struct page *page, const struct watch_state *state)
{
    begin(page, "straggler", "Whether a finding names the rank.");
    VEC_EACH (rank, state->ranks)
        add_of_rank(page, state, rank, rank->has_file ? rank->is_straggler : UNKNOWN, 1);
    begin(page, "wait_seconds_total", "The time that the rank has waited for others.");
    VEC_EACH (rank, state->ranks)
        add_of_rank(page, state, rank, rank->has_file ? rank->wait : UNKNOWN, SECOND);
    begin(page, "caused_wait_seconds_total", "The time that others have waited for the rank.");
    VEC_EACH (rank, state->ranks)
        add_of_rank(page, state, rank, rank->has_file ? rank->caused_wait : UNKNOWN, SECOND);
    begin(page, "hang_culprit", "1 for a rank that the hung job waits for.");
    VEC_EACH (rank, state->ranks)
        add_of_rank(page, state, rank, rank->is_culprit ? 1 : UNKNOWN, 1);
}

byte_vec metrics_format(const struct watch_state *state, const struct metric_labels *labels)
{
    struct page page = {.common = text_of(labels->list)};
    add_job(&page, state);
    add_findings(&page, state);
    add_ranks(&page, state);
    VEC_FREE(page.labels);
    return page.text;
}
