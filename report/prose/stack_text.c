#include "report/prose/stack_text.h"

#include "report/prose/member_text.h"
#include "report/prose/site_text.h"
#include "trace/code_owner.h"

#define MAX_CALLERS_SHOWN 3
#define MAX_GROUPS_COMPARED 16

static void put_and_free(FILE *out, const char *before, char *text)
{
    fprintf(out, "%s%s", before, text);
    free(text);
}

/* Decorators and the machinery of calling a module stand between a line and what it calls. */
static bool only_passes_on(struct location at)
{
    return code_owner_is_hook(at.file) || at.function.length == 0 ||
           text_is(at.function, "wrapper") || text_is(at.function, "decorate_context") ||
           text_has(at.function, "_call_impl");
}

void stack_text_place(FILE *out, const struct stacks *stacks, uint32_t stack)
{
    uint32_t user = code_owner_user_frame(stacks, stack), call = NO_FRAME;
    for (uint32_t frame = stack; frame != user; frame = stacks_frame(stacks, frame)->caller)
        if (!only_passes_on(stacks_location(stacks, frame)) && (user || !call))
            call = frame;
    put_and_free(out, "",
                 site_text_frame(stacks_location(stacks, user   ? user
                                                         : call ? call
                                                                : stack)));
    if (user && call)
        put_and_free(out, ", in ", site_text_call(stacks_location(stacks, call)));
}

void stack_text_frames(FILE *out, const struct stacks *stacks, uint32_t stack, bool in_full)
{
    uint32_t user = code_owner_user_frame(stacks, stack);
    size_t shown = 0;
    for (uint32_t frame = stack; frame; frame = stacks_frame(stacks, frame)->caller) {
        struct location at = stacks_location(stacks, frame);
        if (in_full ? code_owner_is_hook(at.file)
                    : frame >= user || code_owner_of(at.file) != OWNER_USER || !at.line ||
                          shown++ >= MAX_CALLERS_SHOWN)
            continue;
        put_and_free(out, in_full ? "      " : "    called from ", site_text_frame(at));
        fputc('\n', out);
    }
}

static bool is_same_place(const struct stacks *stacks, uint32_t frame, const struct stacks *others,
                          uint32_t other)
{
    if (!frame || !other)
        return frame == other;
    struct location a = stacks_location(stacks, frame), b = stacks_location(others, other);
    return a.line == b.line && text_equals(a.file, b.file) && text_equals(a.function, b.function);
}

/* Two groups at one line of the user's differ beneath it, or in who called it. */
static void put_difference(FILE *out, const struct stack_group *group,
                           const stack_group_vec *groups)
{
    const struct stacks *stacks = &group->example->stacks;
    uint32_t user = code_owner_user_frame(stacks, group->frame);
    for (size_t i = 0; user && i < groups->count && i < MAX_GROUPS_COMPARED; i++) {
        const struct stack_group *other = &groups->items[i];
        const struct stacks *others = &other->example->stacks;
        if (other == group || other->is_past != group->is_past ||
            !is_same_place(stacks, user, others, code_owner_user_frame(others, other->frame)))
            continue;
        bool differs_beneath = !is_same_place(stacks, group->frame, others, other->frame);
        uint32_t frame = differs_beneath ? group->frame : stacks_frame(stacks, user)->caller;
        if (frame && frame != user)
            put_and_free(out, differs_beneath ? ", at " : ", called from ",
                         site_text_frame(stacks_location(stacks, frame)));
        return;
    }
}

static void describe_group(FILE *out, const struct stack_group *group,
                           const stack_group_vec *groups, bool in_full)
{
    const struct stacks *stacks = &group->example->stacks;
    member_text_ranks(out, "  R", &group->ranks);
    member_text_process(out, group->example, group->ranks.count > 1);
    fputs(group->moves ? ": around " : group->is_past ? ": somewhere after " : ": ", out);
    stack_text_place(out, stacks, group->frame);
    if (!in_full)
        put_difference(out, group, groups);
    fputc('\n', out);
    if (in_full)
        stack_text_frames(out, stacks, group->frame, true);
    VEC_EACH (other, group->others) {
        if (!in_full && !group->has_culprits)
            break;
        fprintf(out, "    its %s %d: ", (*other)->flags & STACK_OF_WORKER ? "worker" : "thread",
                (*other)->thread);
        stack_text_place(out, stacks, (*other)->frame);
        fputc('\n', out);
        if (in_full)
            stack_text_frames(out, stacks, (*other)->frame, true);
    }
}

void stack_text_groups(FILE *out, const stack_group_vec *groups, bool still_runs, size_t most)
{
    size_t hidden = 0;
    if (groups->count)
        fprintf(out, "Where the ranks %s:\n", still_runs ? "stand" : "stood");
    /* The last is the crowd, which the others differ from. */
    VEC_EACH (group, *groups) {
        if ((size_t)(group - groups->items) + 1 < most || group == &VEC_LAST(*groups))
            describe_group(out, group, groups, most == SIZE_MAX);
        else
            hidden++;
    }
    if (hidden)
        fprintf(out, "  --all shows %zu more place%s.\n", hidden, plural(hidden));
}
