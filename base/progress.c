#include "base/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/input.h"
#include "base/numbers.h"

#define REDRAW_AFTER (100 * MILLISECOND)
#define BAR_WIDTH 24
#define ERASE_REST "\033[K"

static struct short_text format_time_left(double seconds)
{
    struct short_text out;
    int64_t whole = seconds < 1e9 ? (int64_t)seconds + 1 : 1000000000;
    if (whole < 100)
        snprintf(out.text, sizeof out.text, ", %" PRId64 " s left", whole);
    else
        snprintf(out.text, sizeof out.text, ", %" PRId64 " min left", (whole + 30) / 60);
    return out;
}

char *progress_line(const char *verb, int64_t done, int64_t total, int64_t elapsed, int columns)
{
    char bar[BAR_WIDTH + 1] = "";
    done = min64(done, total);
    double share = total ? (double)done / (double)total : 1;
    memset(bar, '.', BAR_WIDTH);
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    struct short_text left = {""};
    if (done && elapsed)
        left = format_time_left((double)elapsed / SECOND * (1 - share) / share);
    char *line = xformat("%s [%s] %s of %s%s", verb, bar, format_bytes(done).text,
                         format_bytes(total).text, left.text);
    line[strnlen(line, columns)] = 0;
    return line;
}

/* A job in the background must not write over its shell's prompt. */
static bool is_foreground_terminal(void)
{
    const char *terminal = getenv("TERM");
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           (foreground <= 0 || foreground == getpgrp());
}

struct progress progress_start(const char *verb, int64_t total)
{
    int64_t now = monotonic_ns();
    struct progress progress = {is_foreground_terminal() ? verb : NULL, total, input_bytes_read(),
                                now, now - REDRAW_AFTER};
    progress_update(&progress);
    return progress;
}

void progress_update(struct progress *progress)
{
    struct winsize size = {0};
    if (!progress->verb || monotonic_ns() - progress->drawn < REDRAW_AFTER ||
        !is_foreground_terminal())
        return;
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    progress->drawn = monotonic_ns();
    char *line =
        progress_line(progress->verb, input_bytes_read() - progress->read_before, progress->total,
                      progress->drawn - progress->started, size.ws_col ? size.ws_col - 1 : 79);
    fprintf(stderr, "\r%s" ERASE_REST, line);
    free(line);
}

void progress_end(const struct progress *progress)
{
    if (progress->verb && is_foreground_terminal())
        fputs("\r" ERASE_REST, stderr);
}
