/* The lines of a log, whatever its encoding, line ends, colours and wrapping. */
#pragma once

#include <iconv.h>

#include "base/input.h"
#include "trace/text/log_wrappers.h"

/* A longer line comes in pieces. */
#define LONGEST_LINE (64 << 10)

/* Cuts text into lines as it arrives. */
struct line_splitter {
    struct text rest;
    byte_vec joined; /* the start of a line that `rest` goes on with */
    bool has_given_joined, after_return, is_in_line;
    bool continues; /* no line feed came before the line that was given last */
};

struct log_lines {
    /* Of the line that was given last. */
    size_t number;  /* in the file, from 1; those of one JSON record share theirs */
    bool continues; /* it follows a bare carriage return, so a launcher gave it no label */
    struct log_writer writer; /* what its JSON record says of who wrote it */

    struct input input; /* input_refuse ends the reading */

    iconv_t utf16;
    bool is_utf16, is_notebook, is_indented, has_records, has_ended;
    struct notebook notebook;
    struct line_splitter of_file, of_record;
    byte_vec decoded, unwrapped, cleaned;
    size_t bad_records, first_bad_record;
    size_t first_hole; /* the number of its line, or 0 */
};

bool log_lines_open(struct log_lines *lines, const char *path, struct error *error);

/* False at the end. The line has no control bytes or escape sequences, and one kind of space. It
 * is valid until the next call, and never NULL. It may be invalid UTF-8. */
bool log_lines_next(struct log_lines *lines, struct text *line);

/* Frees it. Warns of what could not be read, and fails if the input was refused. */
bool log_lines_close(struct log_lines *lines, const char *path, string_vec *warnings,
                     struct error *error);

/* The lines that a file's first bytes hold, cleaned alike and each ended by a line feed, by which
 * to recognize a log. The caller frees them. */
byte_vec log_lines_of_head(struct text head);
