#include "analysis/ops/op_labels.h"

#include "trace/json/json.h"

/* A list of tensors counts as having no shape. */
static void write_shapes(byte_vec *out, struct text dims)
{
    struct json_cursor inputs = json_cursor_of(dims);
    VEC_PUSH(*out, '[');
    for (json_enter(&inputs, '['); json_next_element(&inputs);) {
        struct text input = json_value(&inputs);
        struct json_cursor sizes =
            json_cursor_of(text_starts(json_element(input, 0), "[") ? text_of("[]") : input);
        bytes_add(out, text_of(out->count > 1 ? ", [" : "["));
        for (json_enter(&sizes, '['); json_next_element(&sizes);) {
            bytes_add(out, text_of(VEC_LAST(*out) == '[' ? "" : ", "));
            bytes_add(out, json_value(&sizes));
        }
        VEC_PUSH(*out, ']');
    }
    VEC_PUSH(*out, ']');
}

/* Returns false for a frame that PyTorch leaves out. */
static bool add_frame(byte_vec *out, struct text frame)
{
    bool is_autograd = text_has(frame, "autograd/__init__");
    if (frame.length == 0 || (is_autograd && text_has(frame, "_make_grads")) ||
        ((is_autograd || text_has(frame, "torch/tensor")) && text_has(frame, "backward")))
        return false;
    bytes_add(out, text_of(out->count ? ";" : ""));
    bytes_add(out, frame);
    return true;
}

/* Uses the event's own stack, which only a verbose profile has, or else the enclosing Python
 * calls. */
static void write_stack(byte_vec *out, const struct op_events *events, const struct op_tree *tree,
                        size_t index)
{
    int left = events->grouping.stack_depth;
    uint32_t own = events->host.items[index].stack;
    for (struct text rest = own == NO_TEXT_KEPT ? (struct text){0} : names_get(&events->texts, own);
         rest.length && left;) {
        const char *end = memchr(rest.bytes, ';', rest.length);
        size_t length = end ? (size_t)(end - rest.bytes) : rest.length;
        left -= add_frame(out, (struct text){rest.bytes, length});
        rest = text_after(rest, length + (end != NULL));
    }
    for (uint32_t frame = tree->nodes[index].frame;
         own == NO_TEXT_KEPT && frame != NO_EVENT && left; frame = tree->nodes[frame].frame)
        left -= add_frame(out, names_get(&events->texts, events->host.items[frame].name));
}

/* A backward operator, and all inside it, takes the stack of the first forward operator with its
 * sequence number. */
static void take_forward_stacks(struct op_events *events, const struct op_tree *tree)
{
    struct op_event *host = events->host.items;
    struct names numbers = {0};
    index_vec forward = {0};
    uint32_t none = (uint32_t)names_intern(&events->texts, text_of(""));
    VEC_EACH (event, events->host) {
        uint32_t parent = tree->nodes[event - host].parent;
        struct text number = {(const char *)&event->sequence, sizeof event->sequence};
        if (!event->is_backward && parent != NO_EVENT && host[parent].is_backward) {
            event->is_backward = true;
            event->sequence = host[parent].sequence;
        }
        if (event->is_backward || event->sequence == UNKNOWN)
            continue;
        size_t index = names_intern(&numbers, number);
        if (index >= forward.count)
            VEC_PUSH(forward, event - host);
        else if (event->start < host[forward.items[index]].start)
            forward.items[index] = event - host;
    }
    VEC_EACH (event, events->host) {
        size_t index = names_find(
            &numbers, (struct text){(const char *)&event->sequence, sizeof event->sequence});
        if (event->is_backward)
            event->stack = index < forward.count ? host[forward.items[index]].stack : none;
    }
    names_free(&numbers);
    VEC_FREE(forward);
}

void op_labels_rewrite(struct op_events *events, const struct op_tree *tree)
{
    size_t known = names_count(&events->texts);
    uint32_t *rewritten = xcalloc(known, sizeof *rewritten); /* shapes, plus 1 */
    byte_vec text = {0};
    VEC_EACH (event, events->host) {
        text.count = 0;
        if (event->shapes != NO_TEXT_KEPT && !rewritten[event->shapes]) {
            write_shapes(&text, names_get(&events->texts, event->shapes));
            rewritten[event->shapes] = (uint32_t)names_intern(&events->texts, text_in(&text)) + 1;
        }
        bool is_empty = event->shapes == NO_TEXT_KEPT ||
                        text_is(names_get(&events->texts, rewritten[event->shapes] - 1), "[]");
        event->shapes = is_empty ? NO_TEXT_KEPT : rewritten[event->shapes] - 1;
        if (events->grouping.stack_depth && event->kind != KIND_PYTHON) {
            text.count = 0;
            write_stack(&text, events, tree, event - events->host.items);
            event->stack = (uint32_t)names_intern(&events->texts, text_in(&text));
        }
    }
    if (events->grouping.stack_depth)
        take_forward_stacks(events, tree);
    free(rewritten);
    VEC_FREE(text);
}
