/* Hooks a function without exporting its name.
 *
 * A program may refer weakly to a function that only newer libraries have, and choose by whether
 * it exists. Exporting a hook of that name would mislead it. So such hooks stay hidden, and are
 * written into the callers' tables once the function is known to be there. */
#pragma once

#include <stddef.h>

#include "collector/inject/hook.h"

struct hidden_hook {
    const char *symbol;
    void *function;
};

/* Redirects the references of all objects loaded by now to those hooks' functions that `provider`
 * defines. All the symbols contain `mark`. */
void rebind(const struct hidden_hook *hooks, size_t count, const char *mark,
            const struct loaded_object *provider);
