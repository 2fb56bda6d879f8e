/* The cells of a CSV file. */
#pragma once

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

/* Each of these writes the comma before its cell. What is not known stays empty. */
static inline void put_int(FILE *out, int64_t value)
{
    fputc(',', out);
    if (value != UNKNOWN)
        fprintf(out, "%" PRId64, value);
}

static inline void put_real(FILE *out, double value)
{
    fputc(',', out);
    if (isfinite(value))
        fprintf(out, "%.6g", value);
}

/* An apostrophe keeps a spreadsheet from running the text as a formula. */
static inline void put_quoted(FILE *out, const char *text)
{
    bool looks_like_formula = text[0] && strchr("=+-@", text[strspn(text, " ")]);
    fputs(looks_like_formula ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static inline void put_text(FILE *out, const char *text)
{
    fputc(',', out);
    if (text)
        put_quoted(out, text);
}
