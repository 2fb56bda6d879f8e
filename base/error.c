#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
}

void warnings_take(string_vec *warnings, char *sentence)
{
    VEC_PUSH(*warnings, make_printable(sentence));
}

void say(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "ddptrace: %s\n", make_printable(line));
}
