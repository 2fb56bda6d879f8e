/* A deflate encoder for text whose lines resemble earlier ones but for some numbers, as a trace's
 * do. It is correct for any bytes. */
#pragma once

#include "base/text.h"

/* Appends blocks that refer to nothing before them, are not final, and end on a whole byte. */
void deflate_add(byte_vec *out, struct text text);
