/* Python's tracebacks, and the stacks that PyTorch prints of a failed collective. */
#include <ctype.h>

#include "trace/watchdog/log_scan.h"

/* With no labels, other ranks' lines may come between a traceback's. */
#define MAX_STRAY_LINES 8

#define HAS_ANY(text, ...) text_has_any(text, (const char *const[]){__VA_ARGS__, NULL})

static void set_kind(struct log_scan *scan, struct open_block *block, int kind)
{
    scan->open_blocks += (size_t)(kind != BLOCK_NONE);
    scan->open_blocks -= (size_t)(block->kind != BLOCK_NONE);
    block->kind = kind;
    block->strays = block->frames.count = 0;
}

static void add_frame(struct log_scan *scan, struct open_block *block, struct text file,
                      struct text function, int64_t line)
{
    if (block->frames.count < MAX_STACK_DEPTH)
        VEC_PUSH(block->frames,
                 (struct frame){NO_FRAME, log_scan_name(scan, file), log_scan_name(scan, function),
                                line > 0 && line <= INT32_MAX ? (int32_t)line : 0});
}

static uint32_t stack_of(struct log_scan *scan, const struct open_block *block)
{
    uint32_t stack = NO_FRAME;
    for (size_t i = 0, count = block->frames.count; i < count; i++) {
        struct frame frame =
            block->frames.items[block->kind == BLOCK_TRACEBACK ? i : count - 1 - i];
        frame.caller = stack;
        stack = stacks_find_or_add_frame(&scan->file->stacks, &scan->frame_keys, frame);
    }
    return stack;
}

void log_scan_close_block(struct log_scan *scan, struct open_block *block)
{
    if (block->kind == BLOCK_CALL_STACK && block->frames.count) {
        block->fact.frame = stack_of(scan, block);
        log_scan_add(scan, block->fact);
    } else if (block->kind == BLOCK_TRACEBACK && block->fact.is_fatal) {
        log_scan_note_cut(scan);
    } else if (block->kind == BLOCK_AFTER_TRACEBACK && block->number >= scan->dropped) {
        scan->file->facts.items[block->number - scan->dropped].is_fatal = true;
    }
    set_kind(scan, block, BLOCK_NONE);
}

static struct open_block *open_block(struct log_scan *scan, int kind, enum fact_kind fact)
{
    struct open_block *block = log_scan_block(scan, kind == BLOCK_TRACEBACK);
    if (block->kind == BLOCK_CALL_STACK)
        log_scan_close_block(scan, block);
    set_kind(scan, block, kind);
    block->fact = log_scan_begin(scan, fact);
    scan->has_opened_block = true;
    block->column = scan->phrase > scan->body.bytes ? scan->phrase - scan->body.bytes : 0;
    return block;
}

/* Only PyTorch's hook for uncaught exceptions puts a space after the rank. */
static void take_traceback(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct open_block *block = open_block(scan, BLOCK_TRACEBACK, FACT_EXCEPTION);
    block->fact.is_fatal = scan->labels.rank >= 0 && block->column > 0;
    if (scan->labels.rank >= 0 && !block->fact.is_fatal) {
        block->fact.local = scan->labels.rank;
        block->fact.rank = -1;
    }
}

/* In torchrun's summary, if the job's main function has the decorator `record`. */
static void take_recorded_traceback(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    struct open_block *block = open_block(scan, BLOCK_TRACEBACK, FACT_EXCEPTION);
    block->fact.rank = block->exit.rank;
    block->fact.is_fatal = block->fact.is_repeat = true;
}

static void take_call_stack(struct log_scan *scan, const struct captures *unused)
{
    (void)unused;
    open_block(scan, BLOCK_CALL_STACK, FACT_STACK);
}

/* Such as "ValueError" or "torch.OutOfMemoryError", if the line starts with one; or nothing. */
static struct text type_at(struct text line, bool may_be_stray)
{
    size_t start = 0, end = 0;
    for (; end < line.length && line.bytes[end] != ':'; end++) {
        char byte = line.bytes[end];
        if (!isalnum((unsigned char)byte) && !strchr("_.<>", byte))
            return text_of("");
        start = byte == '.' ? end + 1 : start;
    }
    struct text type = {line.bytes + start, end - start};
    bool is_type = type.length &&
                   isalpha((unsigned char)type.bytes[type.bytes[0] == '_' && type.length > 1]) &&
                   (!may_be_stray || HAS_ANY(type, "Error", "Exception", "Interrupt", "Iteration"));
    return is_type ? type : text_of("");
}

/* The function of torch.distributed that the rank's own code called, or nothing. */
static struct text distributed_call(const struct log_scan *scan, const struct open_block *block)
{
    const struct names *names = &scan->file->stacks.names;
    VEC_EACH (frame, block->frames)
        if (text_has(names_get(names, frame->file), "distributed_c10d.py"))
            return names_get(names, frame->function);
    return text_of("");
}

static enum exception_role role_of(struct text type, struct text message, bool is_distributed)
{
    if (HAS_ANY(type, "KeyboardInterrupt", "SignalException") ||
        HAS_ANY(message, "killed by signal: Terminated", "killed by signal: Interrupt"))
        return EXCEPTION_EFFECT;
    bool is_of_transport =
        HAS_ANY(type, "DistBackendError", "DistStoreError", "DistNetworkError") ||
        HAS_ANY(message, "gloo/transport", "monitoredBarrier", "NCCL communicator was abort",
                "NCCL error", "Watchdog caught", "ncclUniqueId");
    if ((is_of_transport || is_distributed) &&
        HAS_ANY(message, "imed out", "timeout", "Timeout", "monitoredBarrier"))
        return EXCEPTION_TIMEOUT;
    return is_of_transport || (is_distributed && HAS_ANY(message, "Connection reset",
                                                         "Connection closed", "Broken pipe"))
               ? EXCEPTION_TRANSPORT
               : EXCEPTION_OWN;
}

static int64_t wait_in(struct text message)
{
    static const char *const patterns[] = {"Timed out waiting #ms", "monitoredBarrier in # ms",
                                           "after # ms", "ran for # milli"};
    struct captures found;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (pattern_find(&message, patterns[i], &found))
            return from_milliseconds(found.numbers[0]);
    return pattern_find(&message, "after # seconds", &found) && rank_or_none(found.numbers[0]) > 0
               ? found.numbers[0] * SECOND
               : UNKNOWN;
}

static void end_traceback(struct log_scan *scan, struct open_block *block, struct text type,
                          struct text message)
{
    struct log_fact fact = block->fact;
    struct text call = distributed_call(scan, block);
    fact.role =
        role_of(type, message, call.length && HAS_ANY(type, "RuntimeError", "TimeoutError"));
    fact.op = op_from_name(call);
    if (fact.op == OP_SEND_RECV)
        fact.direction = text_has(call, "recv") ? CALL_RECEIVES : CALL_SENDS;
    fact.waited = fact.role == EXCEPTION_TIMEOUT ? wait_in(message) : UNKNOWN;
    fact.type = log_scan_name(scan, type);
    fact.message = log_scan_name(scan, message);
    fact.frame = stack_of(scan, block);
    bool is_of_launcher = HAS_ANY(type, "ChildFailedError", "ProcessRaisedException",
                                  "ProcessExitedException", "CalledProcessError") &&
                          !fact.is_fatal;
    if (!is_of_launcher)
        log_scan_add(scan, fact);
    set_kind(scan, block, fact.is_fatal || is_of_launcher ? BLOCK_NONE : BLOCK_AFTER_TRACEBACK);
    block->number = scan->dropped + scan->file->facts.count - 1;
}

static void continue_traceback(struct log_scan *scan, struct open_block *block)
{
    if (scan->body.length <= block->column)
        return;
    struct text line = text_after(scan->body, block->column), rest = scan->body;
    struct captures found;
    struct text type = type_at(line, !block->fact.is_fatal);
    if (type.length && block->frames.count) {
        rest = text_after(line, type.bytes + type.length - line.bytes);
        pattern_take(&rest, ": ", &found);
        end_traceback(scan, block, type, rest);
    } else if (pattern_find(&rest, "File \"$\", line #", &found)) {
        struct captures function;
        bool has_function = pattern_take(&rest, ", in $", &function);
        add_frame(scan, block, found.words[0], has_function ? function.words[0] : text_of("?"),
                  found.numbers[0]);
    } else if (line.bytes[0] != ' ' && ++block->strays > MAX_STRAY_LINES) {
        log_scan_close_block(scan, block);
    }
}

static void continue_call_stack(struct log_scan *scan, struct open_block *block)
{
    struct text rest = scan->body;
    struct captures found;
    while (rest.length && rest.bytes[0] != '#')
        rest = text_after(rest, 1);
    if (pattern_take(&rest, "?# $ from $:#", &found) &&
        found.numbers[0] == (int64_t)block->frames.count)
        add_frame(scan, block, found.words[1], found.words[0], found.numbers[1]);
    else
        log_scan_close_block(scan, block);
}

void log_scan_continue_block(struct log_scan *scan)
{
    struct open_block *block = log_scan_block(scan, true);
    if (block->kind == BLOCK_AFTER_TRACEBACK) {
        /* A message may go on, and PyTorch warns of groups that are left at exit. */
        if (!HAS_ANY(scan->line, "CUDA", "TORCH_", "destroy_process_group",
                     "srun:", "slurmstepd") &&
            scan->body.length > block->column)
            set_kind(scan, block, BLOCK_NONE);
    } else if (block->kind == BLOCK_CALL_STACK) {
        continue_call_stack(scan, block);
    } else if (block->kind == BLOCK_TRACEBACK) {
        continue_traceback(scan, block);
    }
}

const struct phrase traceback_phrases[] = {
    {"traceback : Traceback (most recent call last):", take_recorded_traceback},
    {"Traceback (most recent call last):", take_traceback},
    {"Stack trace of the failed collective:", take_call_stack},
    {0},
};
