#include "watch/views/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "report/text/text_charts.h"

/* The alternate screen, with no cursor. */
#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[0m\033[?25h\033[?1049l"

static bool is_entered;

bool terminal_is_usable(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

void terminal_enter(void)
{
    static bool leaves_at_exit;
    leaves_at_exit = leaves_at_exit || atexit(terminal_leave) == 0;
    is_entered = true;
    fputs(ENTER, stdout);
}

static bool takes_unicode(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *locale = getenv(names[i]);
        if (locale && locale[0])
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

void terminal_draw(struct screen *screen, const struct watch_state *state)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen->columns = size.ws_col ? size.ws_col : 80;
    screen->rows = size.ws_row ? size.ws_row : 24;
    screen->in_colour = text_charts_want_colour(stdout);
    screen->in_unicode = takes_unicode();
    screen_draw(stdout, screen, state);
}

void terminal_leave(void)
{
    if (is_entered) {
        fputs(LEAVE, stdout);
        fflush(stdout);
    }
    is_entered = false;
}
