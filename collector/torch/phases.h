/* Turns the phases of a training loop into spans and steps. Python's lock guards the state. */
#pragma once

#include "collector/inject/emit.h"

/* False if that phase is open already; then do not end it. */
bool phase_begin(enum span_kind kind);
void phase_end(enum span_kind kind);

/* Whether the calling thread is the one that runs the training loop. */
bool phase_thread_trains(void);

/* As phase_begin, for the kinds of span_is_pause. Those of other threads hold nothing up. */
bool phase_pause_begin(enum span_kind kind);
void phase_pause_end(enum span_kind kind, int name);

/* For one that turned out to be none. */
void phase_pause_cancel(enum span_kind kind);

/* Gives the open forward pass the number of elements in its input. */
void phase_set_input_size(int64_t size);

/* Records a step, and switches CUPTI if the next one needs that. Any thread may call it. */
void phase_mark_step(int64_t start, int64_t end);

/* Ends a step with the phase that ended last, unless the script ends its steps itself. */
void phase_end_step(void);

/* Ends a step now, for ddptrace.step(). A first step with no phase starts at `earliest`. */
void phase_end_script_step(int64_t earliest);
