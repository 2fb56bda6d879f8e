#include "collector/inject/definitions.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "collector/inject/session.h"

#define MAX_DEFINITIONS 48
#define LONGEST_TEXT 768

static struct definition {
    int kind;
    int64_t field;
    int64_t session; /* that it was last written in */
    char text[LONGEST_TEXT];
} definitions[MAX_DEFINITIONS];
static int count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void definitions_rewrite(void)
{
    pthread_mutex_lock(&lock);
    struct ring *ring = session_ring;
    for (struct definition *next = definitions; ring && next < definitions + count; next++)
        if (next->session != session_number() &&
            ring_write(ring, next->kind, monotonic_ns(), &next->field, 1, next->text,
                       strlen(next->text)))
            next->session = session_number();
    pthread_mutex_unlock(&lock);
}

void definitions_add(int kind, int64_t field, const char *text)
{
    struct definition fresh = {.kind = kind, .field = field};
    snprintf(fresh.text, sizeof fresh.text, "%s", text);
    pthread_mutex_lock(&lock);
    int known = 0;
    while (known < count && strcmp(definitions[known].text, fresh.text) != 0)
        known++;
    if (known == count && count < MAX_DEFINITIONS)
        definitions[count++] = fresh;
    pthread_mutex_unlock(&lock);
    definitions_rewrite();
}

void definitions_warn(const char *format, ...)
{
    char sentence[LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    definitions_add(RECORD_NOTE, 0, sentence);
}

void definitions_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
