/* The types of tensors' elements. */
#pragma once

#include "base/text.h"

/* In bytes, from a name such as "BFloat16" or "c10::Half"; or UNKNOWN. */
int64_t element_type_size(struct text type);
