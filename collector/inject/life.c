#include "collector/inject/life.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/inject/session.h"
#include "collector/ranges.h"

static _Atomic int64_t last_call;

int64_t life_setup_begin(const struct setup_details *setup)
{
    int saved_errno = errno;
    bool lists = setup->members && setup->size != session_world_size();
    char *text = lists ? malloc(RANGES_SIZE(setup->size)) : NULL;
    struct record entry = {
        RECORD_SETUP, monotonic_ns(),
        SETUP_FIELDS, {++last_call, setup->kind, (int64_t)setup->key, setup->size},
        text,         text ? write_ranges(text, setup->members, setup->size) : 0};
    session_write(&entry);
    free(text);
    errno = saved_errno;
    return entry.fields[SETUP_CALL];
}

void life_setup_end(int64_t call, bool failed)
{
    if (call)
        session_write(&(struct record){RECORD_SETUP_END, monotonic_ns(), SETUP_END_FIELDS,
                                       .fields = {call, failed}});
}

int64_t life_join_begin(const char *function, int rank, int world_size)
{
    session_will_join(rank, world_size);
    return life_setup_begin(&(struct setup_details){
        SETUP_JOIN, .key = hash_bytes(HASH_SEED, function, strlen(function))});
}

void life_exception(const char *text, size_t length)
{
    session_write(
        &(struct record){RECORD_EXCEPTION, monotonic_ns(), .text = text,
                         .text_length = (size_t)min64((int64_t)length, LONGEST_EXCEPTION)});
}
