#include "report/json/json_hang.h"

#include "report/prose/member_text.h"
#include "trace/code_owner.h"

static void add_name(cJSON *object, const char *key, struct text name)
{
    add_text(object, key, name.length ? xstrndup(name.bytes, name.length) : NULL);
}

static void add_location(cJSON *entry, struct location at)
{
    add_name(entry, "file", at.file);
    add_int(entry, "line", at.line ? at.line : UNKNOWN);
    add_name(entry, "function", at.function);
}

static void add_stack(cJSON *object, const struct stacks *stacks, uint32_t stack)
{
    uint32_t user = code_owner_user_frame(stacks, stack);
    if (user)
        add_location(cJSON_AddObjectToObject(object, "where"), stacks_location(stacks, user));
    else
        cJSON_AddNullToObject(object, "where");
    cJSON *frames = cJSON_AddArrayToObject(object, "frames");
    for (uint32_t frame = stack; frame; frame = stacks_frame(stacks, frame)->caller)
        if (!code_owner_is_hook(stacks_location(stacks, frame).file))
            add_location(add_entry(frames), stacks_location(stacks, frame));
}

static void add_process(cJSON *object, const struct rank_summary *summary)
{
    add_string(object, "host", summary ? summary->host : NULL);
    add_int(object, "pid", summary && summary->final.pid ? summary->final.pid : UNKNOWN);
}

static void add_stack_groups(cJSON *object, const stack_group_vec *groups)
{
    cJSON *list = cJSON_AddArrayToObject(object, "stacks");
    VEC_EACH (group, *groups) {
        cJSON *entry = add_entry(list);
        add_ranks(entry, "ranks", &group->ranks);
        add_stack(entry, &group->example->stacks, group->frame);
        add_int(entry, "rank", group->example->rank);
        add_process(entry, group->example);
        cJSON_AddBoolToObject(entry, "native", group->is_native);
        cJSON_AddBoolToObject(entry, "moves", group->moves);
        cJSON_AddBoolToObject(entry, "past", group->is_past);
        cJSON *threads = cJSON_AddArrayToObject(entry, "other_threads");
        VEC_EACH (other, group->others) {
            cJSON *thread = add_entry(threads);
            add_int(thread, "thread", (*other)->thread);
            cJSON_AddBoolToObject(thread, "worker", ((*other)->flags & STACK_OF_WORKER) != 0);
            add_stack(thread, &group->example->stacks, (*other)->frame);
        }
    }
}

static void add_members(cJSON *object, const char *key, const struct stuck_call *call,
                        bool (*belongs)(const struct hang_member *))
{
    cJSON *ranks = cJSON_AddArrayToObject(object, key);
    VEC_EACH (member, call->members)
        if (belongs(member))
            cJSON_AddItemToArray(ranks, cJSON_CreateNumber(member->rank));
}

static void add_call(cJSON *object, const struct stuck_call *call)
{
    add_string(object, "kind", stuck_kind_name(call->kind));
    add_string(object, "group", call->group ? call->group->name : NULL);
    add_int(object, "sequence", call->sequence);
    add_string(object, "op", call->group ? op_name(call->op) : NULL);
    add_int(object, "bytes", call->bytes);
    add_int(object, "waited_ns", call->waited);
    add_members(object, "absent_ranks", call, member_is_absent);
    add_members(object, "entered_ranks", call, member_has_entered);
}

static void add_hang(cJSON *object, const struct hang *hang)
{
    const struct stuck_call *root = hang_root(hang);
    add_call(object, root);
    add_members(object, "mismatched_ranks", root, member_is_mismatched);
    add_members(object, "unknown_ranks", root, member_is_unknown);
    cJSON_AddBoolToObject(object, "still_running", hang->still_runs);
    add_string(object, "cause", hang_cause_name(hang->blame.cause));
    add_ranks(object, "culprit_ranks", &hang->blame.culprits);
    add_ranks(object, "suspect_ranks", &hang->blame.leads);
    cJSON *cycle = cJSON_AddArrayToObject(object, "cycle");
    VEC_EACH (index, hang->blame.cycle)
        add_call(add_entry(cycle), &hang->calls.items[*index]);
    add_stack_groups(object, &hang->stacks);
    cJSON *members = cJSON_AddArrayToObject(object, "ranks");
    VEC_EACH (member, root->members) {
        cJSON *entry = add_entry(members);
        add_int(entry, "rank", member->rank);
        add_process(entry, member->summary);
        add_string(entry, "state", member_state_name(member->state));
        add_string(entry, "op", member->op == OP_UNKNOWN ? NULL : op_name(member->op));
        add_int(entry, "bytes", member->bytes);
        add_text(entry, "last", member->summary ? member_text_last_activity(member) : NULL);
    }
}

static void add_crash(cJSON *object, const struct crash *crash)
{
    const struct final_state *final = &crash->first->final;
    const struct failure *failure = &final->failure;
    add_int(object, "rank", crash->first->rank);
    add_process(object, crash->first);
    add_string(object, "cause", crash_cause_name(crash->cause));
    add_string(object, "exception", failure->exception);
    add_string(object, "message", failure->message);
    add_int(object, "signal", failure->signal ? failure->signal : UNKNOWN);
    add_int(object, "exit_status",
            failure->exit_status || final->exited_cleanly ? failure->exit_status : UNKNOWN);
    add_int(object, "last_step",
            crash->first->steps.count ? VEC_LAST(crash->first->steps).number : UNKNOWN);
    add_stack(object, &crash->first->stacks, crash->frame);
    add_string(object, "stack_source",
               !crash->frame        ? NULL
               : failure->exception ? "traceback"
                                    : "last_sample");
    add_ranks(object, "alike_ranks", &crash->alike);
    add_ranks(object, "simultaneous_ranks", &crash->rivals);
    add_ranks(object, "suspect_ranks", &crash->suspects);
    add_ranks(object, "later_ranks", &crash->followers);
}

/* Returns the object, or NULL after adding null. */
static cJSON *add_object_if(cJSON *root, const char *key, bool exists)
{
    if (!exists)
        cJSON_AddNullToObject(root, key);
    return exists ? cJSON_AddObjectToObject(root, key) : NULL;
}

void json_hang_add(cJSON *root, const struct analysis *analysis)
{
    enum hang_status status = analysis->hang.status;
    cJSON *hang = add_object_if(root, "hang", status == HANG_FOUND);
    cJSON *waiting = add_object_if(root, "waiting", status != HANG_FOUND && status != HANG_NONE);
    cJSON *crash = add_object_if(root, "crash", analysis->crash.first);
    if (waiting)
        add_string(waiting, "status", hang_status_name(status));
    if (hang || waiting)
        add_hang(hang ? hang : waiting, &analysis->hang);
    if (crash)
        add_crash(crash, &analysis->crash);
}
