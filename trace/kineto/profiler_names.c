#include "trace/kineto/profiler_names.h"

#include <strings.h>

ALWAYS_INLINE bool is_either(struct text category, const char *current, const char *of_2021)
{
    return text_is(category, current) || text_is(category, of_2021);
}

static bool has_any_case(struct text name, const char *part)
{
    size_t length = strlen(part);
    for (size_t i = 0; i + length <= name.length; i++)
        if ((name.bytes[i] | 0x20) == part[0] && strncasecmp(name.bytes + i, part, length) == 0)
            return true;
    return false;
}

static bool is_garbage_collection(struct text name)
{
    return text_is(name, "Python GC") || text_has(name, "gc.collect") ||
           text_is(name, "<built-in function collect>") || has_any_case(name, "garbage");
}

static enum category category_of(struct text category)
{
    if (is_either(category, "cpu_op", "Operator") || text_is(category, "user_annotation") ||
        !category.bytes)
        return CATEGORY_HOST;
    if (is_either(category, "cuda_runtime", "Runtime") || text_is(category, "cuda_driver"))
        return CATEGORY_RUNTIME;
    if (is_either(category, "kernel", "Kernel"))
        return CATEGORY_KERNEL;
    if (is_either(category, "gpu_memcpy", "Memcpy") || is_either(category, "gpu_memset", "Memset"))
        return CATEGORY_COPY;
    if (text_is(category, "cuda_graph") || text_is(category, "mpi_wait"))
        return CATEGORY_UNMATCHED;
    return text_is(category, "mpi_call")              ? CATEGORY_MPI
           : text_is(category, "python_function")     ? CATEGORY_PYTHON
           : text_is(category, "gpu_user_annotation") ? CATEGORY_GPU_ANNOTATION
                                                      : CATEGORY_OTHER;
}

static enum event_role role_on_host(struct text name)
{
    if (text_starts(name, "aten::"))
        return ROLE_OPERATOR;
    if (text_starts(name, STEP_PREFIX))
        return text_to_int(text_after(name, strlen(STEP_PREFIX))) >= 0 ? ROLE_STEP : ROLE_NONE;
    if (text_starts(name, "nccl:") || text_starts(name, "gloo:") ||
        text_is(name, "record_param_comms"))
        return ROLE_CALL;
    if (has_any_case(name, "dataload") || has_any_case(name, "data_load"))
        return ROLE_INPUT;
    return is_garbage_collection(name) ? ROLE_GC : ROLE_SPAN;
}

static struct name_info classify_kernel(struct text name, const struct comm_patterns *patterns)
{
    const struct comm_kernel *row = comm_kernel_named(name.bytes, name.length, patterns);
    return row->kind == COMM_NONE ? (struct name_info){.role = ROLE_KERNEL}
                                  : (struct name_info){.communicates = row};
}

static struct name_info classify(const struct name_classifier *classifier, enum category category,
                                 struct text name)
{
    static const struct comm_kernel unmatched = {.kind = COMM_ONE_SIDED};
    switch (category) {
    case CATEGORY_KERNEL:
        return classify_kernel(name, classifier->comm_kernels);
    case CATEGORY_COPY:
        return (struct name_info){.role = ROLE_DEVICE_COPY};
    case CATEGORY_RUNTIME:
        if (text_has(name, "Launch") || text_has(name, "Memcpy") || text_has(name, "Memset"))
            return (struct name_info){ROLE_LAUNCH, .launches_kernel = text_has(name, "Launch")};
        return (struct name_info){.role =
                                      text_has(name, "Synchronize") ? ROLE_DEVICE_WAIT : ROLE_SPAN};
    case CATEGORY_HOST:
        return (struct name_info){.role = role_on_host(name),
                                  .is_p2p_operator =
                                      text_is(name, "c10d::send") || text_is(name, "c10d::recv_")};
    case CATEGORY_PYTHON:
        return (struct name_info){is_garbage_collection(name) ? ROLE_GC : ROLE_SPAN,
                                  .is_python = true};
    case CATEGORY_MPI:
        return (struct name_info){.role = ROLE_CALL};
    case CATEGORY_UNMATCHED:
        return (struct name_info){.communicates = &unmatched};
    case CATEGORY_OTHER:
        return (struct name_info){.role = is_garbage_collection(name) ? ROLE_GC : ROLE_NONE};
    default:
        return (struct name_info){0};
    }
}

struct name_info *profiler_names_classify(struct name_classifier *classifier,
                                          const struct trace_event *event)
{
    enum category category = category_of(event->category);
    size_t index = names_intern(&classifier->names[category], event->name);
    if (index == classifier->places[category].count) {
        VEC_PUSH(classifier->places[category], (uint32_t)classifier->infos.count);
        VEC_PUSH(classifier->infos, classify(classifier, category, event->name));
    }
    return &classifier->infos.items[classifier->places[category].items[index]];
}

void profiler_names_free(struct name_classifier *classifier)
{
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        names_free(&classifier->names[category]);
        VEC_FREE(classifier->places[category]);
    }
    VEC_FREE(classifier->infos);
}
