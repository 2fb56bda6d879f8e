#include "report/prose/earlier_text.h"

#include <inttypes.h>

#include "report/common/format.h"

static struct short_text format_span(int64_t ns)
{
    struct short_text out = format_duration(ns);
    double minutes = (double)ns / SECOND / 60;
    if (minutes >= 48 * 60)
        snprintf(out.text, sizeof out.text, "%.1f days", minutes / 60 / 24);
    else if (minutes >= 120)
        snprintf(out.text, sizeof out.text, "%.1f hours", minutes / 60);
    else if (minutes >= 5)
        snprintf(out.text, sizeof out.text, "%.0f minutes", minutes);
    return out;
}

static char *describe_slowdown(const struct earlier_steps *earlier,
                               const struct earlier_event *event)
{
    struct short_text start = format_time_of_day(event->start);
    char *when = event->lasts && earlier->of_steps
                     ? xformat("since about step %" PRId64 " (%s)", event->first_step, start.text)
                 : event->lasts ? xformat("since about %s", start.text)
                 : earlier->of_steps
                     ? xformat("from about step %" PRId64 " (%s) to step %" PRId64,
                               event->first_step, start.text, event->last_step)
                     : xformat("for %s from about %s", format_span(event->end - event->start).text,
                               start.text);
    char *text = xformat(
        "The job %s slower %s: %s %s against %s, which %s %s.", event->lasts ? "has been" : "was",
        when, format_duration(event->step).text, earlier->of_steps ? "a step" : "from call to call",
        format_duration(earlier->usual_step).text, event->lasts ? "has cost at least" : "cost",
        format_span(event->lost).text);
    free(when);
    return text;
}

static char *describe_stall(const struct earlier_steps *earlier, const struct earlier_event *event)
{
    if (!earlier->of_steps)
        return xformat("From about %s, no call ended for %s.",
                       format_time_of_day(event->start).text, format_duration(event->step).text);
    return xformat("Step %" PRId64 " (about %s) took %s against the usual %s.", event->first_step,
                   format_time_of_day(event->start).text, format_duration(event->step).text,
                   format_duration(event->step - event->lost).text);
}

char *earlier_text_of_event(const struct earlier_steps *earlier, const struct earlier_event *event)
{
    static const char *const causes[] = {
        [EARLIER_UNEXPLAINED] = "",
        [EARLIER_INPUT] = " The data loader took that much longer.",
        [EARLIER_GC] = " Garbage collection took that much longer.",
        [EARLIER_PAUSE] = " The time went to a checkpoint, an evaluation or compiling.",
        [EARLIER_CALLS] = " Every rank spent the time in communication."};
    char *what =
        (event->kind == EARLIER_STALL ? describe_stall : describe_slowdown)(earlier, event);
    char *ranks = format_ranks("rank", &event->ranks);
    char *who = event->ranks.count
                    ? xformat(" The others probably waited for %s, whose own time in calls did not "
                              "grow with theirs.",
                              ranks)
                    : xstrdup("");
    char *text = xformat("%s%s%s", what, who, causes[event->cause]);
    free(what);
    free(ranks);
    free(who);
    return text;
}

static void write_event(FILE *out, const struct earlier_steps *earlier,
                        const struct earlier_event *event)
{
    char *text = earlier_text_of_event(earlier, event);
    fprintf(out, "%s\n", text);
    free(text);
    if (event->others)
        fprintf(out, "There %s at least %zu more such %s%s.\n", event->others == 1 ? "was" : "were",
                event->others, event->kind == EARLIER_STALL ? "stall" : "slowdown",
                plural(event->others));
}

void earlier_text_write_lead(FILE *out, const struct earlier_steps *earlier)
{
    const struct earlier_event *lasting = earlier_steps_lasting(earlier);
    if (!lasting)
        return;
    write_event(out, earlier, lasting);
    fputs(
        "Check what changed then. What follows rests on later steps only, and cannot show it.\n\n",
        out);
}

void earlier_text_write(FILE *out, const struct earlier_steps *earlier)
{
    if (earlier->periods.count == 0)
        return;
    if (!earlier->of_steps)
        fprintf(out, "Detail covers the time since %s, and a summary the %s before.\n",
                format_time_of_day(earlier->detail_start).text,
                format_span(max64(earlier->detail_start - earlier->start, 0)).text);
    else if (earlier->last_step < earlier->first_detailed_step)
        fprintf(out,
                "Detail covers only the time after step %" PRId64 ", and a summary the steps.\n",
                earlier->last_step);
    else
        fprintf(out,
                "Detail covers steps %" PRId64 " to %" PRId64 ", and a summary the earlier ones.\n",
                earlier->first_detailed_step, earlier->last_step);
    VEC_EACH (event, earlier->events)
        if (event != earlier_steps_lasting(earlier))
            write_event(out, earlier, event);
    if (earlier->events.count == 0 && earlier->usual_step != UNKNOWN)
        fputs(
            "The summary shows no slowdown and no long stall, but says nothing of lesser faults.\n",
            out);
}
