#include "trace/load/copies.h"

#include <ctype.h>

#include "base/input.h"
#include "base/numbers.h"
#include "trace/load/file_names.h"
#include "trace/load/readers.h"
#include "trace/text/rank_word.h"

#define WINDOW (64 << 10)
#define DIGITS "0123456789"

static bool calls_itself_copy(const char *path)
{
    return strcasestr(path, "copy") || strcasestr(path, "backup");
}

int copies_compare_paths(const char *a, const char *b)
{
    int order = COMPARE(calls_itself_copy(b), calls_itself_copy(a));
    order = order ? order : COMPARE(strlen(b), strlen(a));
    return order ? order : strverscmp(b, a);
}

void copies_add(string_vec *copies, const char *copy, const char *original)
{
    if (copies)
        VEC_PUSH(*copies, xformat("%s (a copy of %s)", copy, original));
}

void copies_warn(string_vec *copies, string_vec *warnings)
{
    warn_of_left_out(warnings, copies, "to count nothing twice");
    string_vec_free(copies);
}

/* Comparing, by any process that sees all the files of a group. */

struct comparison {
    int order;      /* as of words in a dictionary; of equals, a damaged one comes first */
    bool is_prefix; /* one is the start of the other, or they are equal */
};

static struct comparison compare_inputs(struct input *left, struct input *right)
{
    for (;;) {
        bool has_left = input_need(left, 1), has_right = input_need(right, 1);
        if (has_left != has_right)
            return (struct comparison){has_left ? 1 : -1, true};
        if (!has_left)
            return (struct comparison){COMPARE(right->fault[0] != 0, left->fault[0] != 0), true};
        size_t count = min64(left->end - left->at, right->end - right->at);
        int order = memcmp(left->at, right->at, count);
        if (order)
            return (struct comparison){order, false};
        left->at += count;
        right->at += count;
    }
}

static struct comparison compare_files(const char *a, const char *b)
{
    struct comparison result = {0};
    struct input left, right;
    struct error ignored;
    if (!input_open(&left, a, WINDOW, &ignored))
        return result;
    if (input_open(&right, b, WINDOW, &ignored)) {
        result = compare_inputs(&left, &right);
        input_close(&right);
    }
    input_close(&left);
    result.order = result.order ? result.order : copies_compare_paths(a, b);
    return result;
}

struct candidate {
    char *path;
    size_t file;  /* its index among all */
    bool is_copy; /* of the next */
};
LAYOUT(candidate, STRING(path), NUMBER(file), NUMBER(is_copy));

struct candidates {
    VEC(struct candidate) list;
};
LAYOUT(candidates, STRUCTS(list, candidate));

static void candidates_free(struct candidates *group)
{
    VEC_EACH (candidate, group->list)
        free(candidate->path);
    VEC_FREE(group->list);
}

static int by_content(const void *a, const void *b)
{
    return compare_files(((const struct candidate *)a)->path, ((const struct candidate *)b)->path)
        .order;
}

/* In the order of a dictionary, a copy stands right before what it is the start of. */
static void find_copies(const void *context, struct pack *request, struct result_queue *results)
{
    struct candidates group = {0};
    byte_vec message = {0};
    (void)context;
    PACK(request, candidates, &group);
    /* A pair, which is usual, is sorted by the one comparison that it needs anyway. */
    if (group.list.count > 2)
        VEC_SORT(group.list, by_content);
    for (size_t i = 0; i + 1 < group.list.count; i++) {
        struct candidate *pair = group.list.items + i, first = pair[0];
        struct comparison found = compare_files(pair[0].path, pair[1].path);
        if (found.order > 0) {
            pair[0] = pair[1];
            pair[1] = first;
        }
        pair[0].is_copy = found.is_prefix;
    }
    PACK(&(struct pack){.out = &message}, candidates, &group);
    candidates_free(&group);
    result_queue_send(results, &message);
}

const struct task_kind copies_task = {"copies", .run = find_copies};

/* Choosing what to compare. */

struct keyed_file {
    const struct identified_file *file;
    char *key; /* empty if the path has no number that could be a rank */
};

/* Two ranks may write the very same bytes, such as an empty dump, and are then told apart only by
 * the numbers in their paths. Operator tables have no times either, so any name may matter. */
static char *key_of(const struct identified_file *file)
{
    const char *path = file->path, *slash = strrchr(path, '/'), *folder = slash;
    char *name = file_plain_name(path);
    if (file->kind.reader + 1 < reader_count()) {
        char *end = name;
        for (const char *at = name; *at; at++)
            if (isdigit((unsigned char)*at) || (end > name && end[-1] != ' '))
                *end++ = isdigit((unsigned char)*at) ? *at : ' ';
        end[end > name && end[-1] == ' ' ? -1 : 0] = 0;
    }
    while (folder && folder > path && isdigit((unsigned char)folder[-1]))
        folder--;
    bool is_numbered = folder != slash && (folder == path || folder[-1] == '/');
    int rank = rank_in_name(path);
    char *key = name[0] || is_numbered || rank >= 0
                    ? xformat("%s/%d/%.*s", name, rank, is_numbered ? (int)(slash - folder) : 0,
                              is_numbered ? folder : "")
                    : xstrdup("");
    free(name);
    return key;
}

static int by_start(const struct keyed_file *left, const struct keyed_file *right)
{
    int order = COMPARE(left->file->kind.reader, right->file->kind.reader);
    return order ? order : COMPARE(left->file->kind.start_hash, right->file->kind.start_hash);
}

static int by_start_and_key(const void *a, const void *b)
{
    const struct keyed_file *left = a, *right = b;
    int order = by_start(left, right);
    return order ? order : strcmp(left->key, right->key);
}

/* A file with no number goes with the numbered ones that start like it, if those all agree. */
static const struct keyed_file *end_of_group(const struct keyed_file *first,
                                             const struct keyed_file *end)
{
    const struct keyed_file *at = first, *numbered;
    while (at < end && by_start_and_key(first, at) == 0)
        at++;
    if (first->key[0] || at == end || by_start(first, at) != 0)
        return at;
    for (numbered = at; at < end && by_start_and_key(numbered, at) == 0;)
        at++;
    return at < end && by_start(first, at) == 0 ? numbered : at;
}

static void add_group(struct scheduler *scheduler, struct task_batch *batch,
                      const identified_file_vec *files, const struct keyed_file *first,
                      const struct keyed_file *end)
{
    struct candidates group = {0};
    size_t locality = first->file->locality;
    for (const struct keyed_file *at = first; at < end; at++) {
        size_t common = scheduler_common_locality(scheduler, locality, at->file->locality);
        if (common == NO_LOCALITY)
            continue;
        locality = common;
        VEC_PUSH(group.list,
                 (struct candidate){xstrdup(at->file->path), .file = at->file - files->items});
    }
    if (group.list.count > 1) {
        struct pack request = task_batch_add(batch, locality, first->file->size);
        PACK(&request, candidates, &group);
    }
    candidates_free(&group);
}

/* As those of node0/stdout.log and node1/stdout.log. */
static bool paths_differ_only_in_numbers(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, DIGITS);
        b += strspn(b, DIGITS);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

struct receiver {
    identified_file_vec *files;
    const char **originals; /* by file; NULL unless it is a copy */
};

static bool receive_group(void *context, size_t index, struct pack *message, struct error *error)
{
    const struct receiver *receiver = context;
    struct candidates group = {0};
    const char *original = NULL;
    (void)index, (void)error;
    PACK(message, candidates, &group);
    for (size_t i = group.list.count; i--;) {
        const struct candidate *candidate = &group.list.items[i];
        const struct identified_file *file = &receiver->files->items[candidate->file];
        if (!candidate->is_copy || !original)
            original = file->path;
        else if (file->kind.reader + 1 < reader_count() ||
                 !paths_differ_only_in_numbers(file->path, original))
            receiver->originals[candidate->file] = original;
    }
    candidates_free(&group);
    return true;
}

bool copies_drop_by_content(struct scheduler *scheduler, identified_file_vec *files,
                            string_vec *copies, struct error *error)
{
    struct receiver receiver = {files, xcalloc(files->count, sizeof(char *))};
    struct task_batch batch = {&copies_task, .receive = receive_group, &receiver};
    VEC(struct keyed_file) keyed = {0};
    VEC_EACH (file, *files)
        if (file->kind.start_hash)
            VEC_PUSH(keyed, (struct keyed_file){file, key_of(file)});
    VEC_SORT(keyed, by_start_and_key);
    for (size_t i = 0; i < keyed.count;) {
        const struct keyed_file *end = end_of_group(keyed.items + i, keyed.items + keyed.count);
        if (end - keyed.items > (ptrdiff_t)i + 1)
            add_group(scheduler, &batch, files, keyed.items + i, end);
        i = end - keyed.items;
    }
    bool is_done = batch.tasks.count == 0 || scheduler_run(scheduler, &batch, error);
    VEC_EACH (file, *files) {
        const char *original = receiver.originals[file - files->items];
        if (original) {
            copies_add(copies, file->path, original);
            identified_file_free(file);
        }
    }
    VEC_KEEP(file, *files, !receiver.originals[file - files->items]);
    VEC_EACH (file, keyed)
        free(file->key);
    VEC_FREE(keyed);
    free(receiver.originals);
    return is_done;
}

/* Rank files. A copy that was taken while the job ran may also have a damaged end. */

static int by_identity(const struct identified_file *a, const struct identified_file *b)
{
    const struct file_identity *left = &a->identity, *right = &b->identity;
    int order = strcmp(left->job, right->job);
    order = order ? order : strcmp(left->launcher, right->launcher);
    order = order ? order : COMPARE(left->rank, right->rank);
    order = order ? order : COMPARE(left->world_size, right->world_size);
    order = order ? order : COMPARE(left->created, right->created);
    return order ? order : COMPARE(left->part, right->part);
}

static int by_identity_with_fullest_first(const void *a, const void *b)
{
    const struct identified_file *left = a, *right = b;
    int order = by_identity(left, right);
    /* Only a file with a probe has its times corrected, but its length is the same. */
    order = order ? order
                  : COMPARE(right->identity.end - right->identity.start,
                            left->identity.end - left->identity.start);
    order = order ? order : COMPARE(right->size, left->size);
    return order ? order : copies_compare_paths(right->path, left->path);
}

void copies_drop_by_identity(identified_file_vec *files, string_vec *copies)
{
    size_t kept = 0;
    VEC_SORT(*files, by_identity_with_fullest_first);
    VEC_EACH (file, *files) {
        if (kept && by_identity(&files->items[kept - 1], file) == 0) {
            copies_add(copies, file->path, files->items[kept - 1].path);
            identified_file_free(file);
        } else {
            files->items[kept++] = *file;
        }
    }
    files->count = kept;
}
