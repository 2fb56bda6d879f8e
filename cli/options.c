#include "cli/options.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/numbers.h"
#include "cli/commands.h"
#include "cli/spelling.h"
#include "trace/event.h"

int usage_error(const char *command, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    say("%s; see 'ddptrace %s%s--help'", message, command, command[0] ? " " : "");
    return STATUS_USAGE;
}

/* getopt moves past a word only after its last letter. */
static const char *refused_word(char **argv, int index_before)
{
    bool is_past = optind > index_before && argv[optind][0] == '-' && argv[optind][1];
    return argv[is_past ? optind : optind + 1];
}

static void refuse_option(const char *command, const char *given, const struct option *options)
{
    const char *name = given + strspn(given, "-");
    struct guess guess = {.word = {name, strcspn(name, "=")}};
    for (const struct option *option = options; option->name; option++)
        spelling_consider(&guess, option->name);
    if (guess.best && text_is(guess.word, guess.best) && name == given + 2)
        usage_error(command, "--%s takes no value", guess.best);
    else if (guess.best)
        usage_error(command, "%s has no option %s (did you mean --%s?)", command, given,
                    guess.best);
    else
        usage_error(command, "%s has no option %s", command, given);
}

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    opterr = 0;
    int before = optind, option = getopt_long(argc - 1, argv + 1, letters, options, NULL);
    if (option == ':')
        usage_error(argv[1], "%s needs a value", argv[optind]);
    else if (option == '?')
        refuse_option(argv[1], refused_word(argv, before), options);
    return option == ':' ? '?' : option;
}

int print_help(void (*write_help)(FILE *))
{
    write_help(stdout);
    return ferror(stdout) ? STATUS_FAILED : STATUS_DONE;
}

string_vec operands(int argc, char **argv)
{
    return (string_vec){argv + optind + 1, .count = argc - optind - 1};
}

bool parse_duration(const char *command, const char *option, const char *text, int64_t *duration)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"", SECOND},       {"ms", MILLISECOND},  {"s", SECOND},
                 {"m", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND}};
    const char *unit = text + strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    for (size_t i = 0; end == unit && number > 0 && i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *duration = (int64_t)fmin(ceil(number * (double)units[i].length), (double)MAX_DURATION);
            return true;
        }
    }
    usage_error(command, "%s takes a time above zero, such as 30s, 10m or 2h, not '%s'", option,
                text);
    return false;
}

bool parse_ranks(const char *command, const char *text, int_vec *ranks)
{
    if (rank_list_parse(text_of(text), ranks))
        return true;
    usage_error(command, "--ranks takes a list such as 0,4-7, not '%s'", text);
    return false;
}
