#include "trace/code_owner.h"

/* What follows the last `marker`; with NULL bytes if there is none. */
static struct text after_last(struct text path, const char *marker)
{
    for (size_t at = path.length; at--;)
        if (text_starts(text_after(path, at), marker))
            return text_after(path, at + strlen(marker));
    return (struct text){0};
}

bool code_owner_is_hook(struct text file)
{
    return text_has(file, "_ddptrace_") || text_has(file, "libddptrace.");
}

enum code_owner code_owner_of(struct text file)
{
    struct text in_package = after_last(file, "-packages/");
    if (code_owner_is_hook(file) || file.length == 0 || text_starts(file, "<frozen "))
        return OWNER_RUNTIME;
    if (in_package.bytes)
        return text_starts(in_package, "torch/") ? OWNER_RUNTIME : OWNER_PACKAGE;
    return text_has(file, "/lib/python3") || text_has(file, "/lib64/python3") ? OWNER_RUNTIME
                                                                              : OWNER_USER;
}

uint32_t code_owner_user_frame(const struct stacks *stacks, uint32_t stack)
{
    uint32_t in_package = NO_FRAME;
    for (uint32_t frame = stack; frame; frame = stacks_frame(stacks, frame)->caller) {
        enum code_owner owner = code_owner_of(stacks_location(stacks, frame).file);
        if (owner == OWNER_USER)
            return frame;
        if (owner == OWNER_PACKAGE && !in_package)
            in_package = frame;
    }
    return in_package;
}
