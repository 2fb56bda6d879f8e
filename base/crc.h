/* gzip's checksum of a long text, at twice the speed of ISA-L's with AVX2. */
#pragma once

#include "base/text.h"

/* Continues `crc`, which is 0 at first, over the text. */
typedef uint32_t crc_function(uint32_t crc, struct text text);

/* Gives what `plain` would, and calls it for under 20 kB. */
uint32_t crc_by_folding(uint32_t crc, struct text text, crc_function *plain);
