#include "base/input.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The window must hold one whole event or chunk. Real ones are a thousand times smaller. */
#define MAX_WINDOW (64U << 20)

bool input_open(struct input *input, const char *path, size_t window, struct error *error)
{
    *input = (struct input){.file = gzopen(path, "rbe"), .capacity = window};
    if (!input->file)
        return FAIL(error, "%s: %s", path, strerror(errno));
    gzbuffer(input->file, window / 4);
    input->at = input->end = input->buffer = xcalloc(window, 1);
    return true;
}

static void note_fault(struct input *input)
{
    int code;
    gzerror(input->file, &code);
    if (code != Z_OK)
        snprintf(input->fault, sizeof input->fault, "%s",
                 code == Z_ERRNO       ? strerror(errno)
                 : code == Z_BUF_ERROR ? "the gzip data is cut short"
                                       : "the gzip data is corrupt");
}

bool input_refill(struct input *input)
{
    if (input->exhausted)
        return false;
    size_t kept = input->end - input->at;
    if (kept >= MAX_WINDOW) {
        snprintf(input->fault, sizeof input->fault, "one value is longer than %u MiB",
                 MAX_WINDOW >> 20);
        input->exhausted = true;
        return false;
    }
    memmove(input->buffer, input->at, kept);
    input->buffer = grow_array(input->buffer, &input->capacity, kept * 2, 1);
    int added = gzread(input->file, input->buffer + kept, (unsigned)(input->capacity - kept));
    input->at = input->buffer;
    input->end = input->buffer + kept + (added > 0 ? added : 0);
    if (added <= 0) {
        note_fault(input);
        input->exhausted = true;
    }
    return added > 0;
}

bool input_need(struct input *input, size_t count)
{
    while ((size_t)(input->end - input->at) < count)
        if (!input_refill(input))
            return false;
    return true;
}

void input_close(struct input *input)
{
    gzclose(input->file);
    free(input->buffer);
}
