#include "trace/history.h"

LAYOUT(period, NUMBER(position), NUMBER(count), NUMBER(start), NUMBER(end), NUMBER(length),
       NUMBER(in_calls), NUMBER(input), NUMBER(gc), NUMBER(paused), NUMBER(untimed),
       NUMBER(longest), NUMBER(longest_position), NUMBER(longest_in_calls), NUMBER(longest_paused));
LAYOUT(history, NUMBER(of_steps), NUMBER(level), STRUCTS(periods, period), NUMBER(detail_start),
       NUMBER(first_detailed_step), NUMBER(last_step));
