#include "trace/load/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "trace/load/archive.h"
#include "trace/load/file_kind.h"
#include "trace/load/file_names.h"
#include "trace/load/rank_names.h"
#include "trace/load/readers.h"
#include "trace/load/unpack.h"
#include "trace/text/table_text.h"

struct found_file {
    char *path;
    int64_t size, changed;
    uint64_t inode;
    bool is_named, is_archive, is_pipe;
};
LAYOUT(found_file, STRING(path), NUMBER(size), NUMBER(changed), NUMBER(inode), NUMBER(is_named),
       NUMBER(is_archive), NUMBER(is_pipe));

/* What one process finds. */
struct search {
    char *purpose;
    VEC(struct found_file) files;
    string_vec warnings;
    string_vec inputs, errors; /* in pairs; NULL if the input was found */
    struct names visited;
};
LAYOUT(search, STRING(purpose), STRUCTS(files, found_file), STRINGS(warnings), STRINGS(inputs),
       STRINGS(errors), LOCAL(visited));

static void add_file(struct search *search, const char *path, const struct stat *status,
                     bool is_named)
{
    bool is_archive =
        file_name_is_of_archive(path) ||
        (is_named && file_reader_by_suffix(path) != reader_at(0) && archive_is_found_in(path));
    VEC_PUSH(search->files,
             (struct found_file){xstrdup(path), status->st_size,
                                 status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec,
                                 status->st_ino, is_named, .is_archive = is_archive});
}

static void add_pipe(struct search *search, const char *path)
{
    VEC_PUSH(search->files, (struct found_file){xstrdup(path), .is_named = true, .is_pipe = true});
}

static bool is_first_visit(struct search *search, const struct stat *status)
{
    const uint64_t key[] = {status->st_dev, status->st_ino};
    size_t known = names_count(&search->visited);
    return names_intern(&search->visited, (struct text){(const char *)key, sizeof key}) == known;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void search_folder(struct search *search, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0 && errno == ENOMEM)
        out_of_memory();
    if (count < 0) {
        WARN(&search->warnings, "%s: skipped: %s.", folder, strerror(errno));
        return;
    }
    for (int i = 0; i < count; i++) {
        struct stat status;
        char *path =
            xformat("%s%s%s", folder, string_ends(folder, "/") ? "" : "/", entries[i]->d_name);
        if (stat(path, &status) != 0) {
            if (file_reader_by_suffix(path))
                WARN(&search->warnings, "%s: skipped: %s.", path, strerror(errno));
        } else if (S_ISDIR(status.st_mode) && is_first_visit(search, &status)) {
            search_folder(search, path);
        } else if (S_ISREG(status.st_mode) &&
                   (file_name_is_of_archive(path) || file_is_wanted(path)) &&
                   is_first_visit(search, &status)) {
            add_file(search, path, &status, false);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
}

static bool add_input(struct search *search, const char *input, struct error *error)
{
    struct stat status;
    if (strcmp(input, "-") == 0) {
        if (isatty(STDIN_FILENO))
            return FAIL(error, STANDARD_INPUT " is a terminal; send a file into it, or name one");
        add_pipe(search, STANDARD_INPUT);
        return true;
    }
    if (stat(input, &status) != 0)
        return FAIL(error, "%s: %s%s", input, strerror(errno),
                    text_starts(text_of(input), "/dev/fd/")
                        ? "; mpirun and sudo do not pass on such a pipe, so give - or a named pipe"
                        : "");
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return FAIL(error, "%s: not a file, folder or pipe", input);
    if (!is_first_visit(search, &status))
        return true;
    if (S_ISDIR(status.st_mode))
        search_folder(search, input);
    else if (S_ISFIFO(status.st_mode))
        add_pipe(search, input);
    else
        add_file(search, input, &status, true);
    return true;
}

static void search_free(struct search *search)
{
    VEC_EACH (file, search->files)
        free(file->path);
    VEC_FREE(search->files);
    free(search->purpose);
    string_vec_free(&search->warnings);
    string_vec_free(&search->inputs);
    string_vec_free(&search->errors);
    names_free(&search->visited);
}

static void search_inputs(const void *context, struct pack *request, struct result_queue *results)
{
    const struct input_request *own = context;
    struct search search = {.purpose = xstrdup(own->purpose)};
    byte_vec message = {0};
    (void)request;
    VEC_EACH (input, own->names) {
        struct error error;
        bool found = add_input(&search, *input, &error);
        VEC_PUSH(search.inputs, xstrdup(*input));
        VEC_PUSH(search.errors, found ? NULL : xstrdup(error.text));
    }
    PACK(&(struct pack){.out = &message}, search, &search);
    search_free(&search);
    result_queue_send(results, &message);
}

const struct task_kind inputs_task = {"inputs", .run = search_inputs};

/* What all processes find together. */
struct combined_search {
    input_file_vec *files;
    string_vec *warnings;
    struct names file_keys, warned, inputs;
    VEC(int_vec) seen_by; /* by file */
    string_vec errors;    /* by input; NULL once any process has found it */
    VEC(uint64_t) inodes; /* by file */
    const char *purpose;
    int differing_process; /* a process with another purpose, or 0 */
    bool disks_differ;
};

/* Two nodes can each have a trace.json of their own. A rank file's path is unique, but it may grow
 * while the processes look, and a node may hold an early copy of it. */
static void combine_file(struct combined_search *combined, const struct found_file *file,
                         int process)
{
    byte_vec key = {0};
    bytes_add(&key, text_of(file->path));
    const struct reader *reader = file_reader_by_suffix(file->path);
    if (!reader || !reader->has_unique_paths)
        bytes_add(&key, (struct text){(const char *)(int64_t[]){file->size, file->changed},
                                      2 * sizeof(int64_t)});
    size_t index = names_intern(&combined->file_keys, text_in(&key));
    if (index == combined->files->count) {
        VEC_PUSH(*combined->files,
                 (struct input_file){xstrdup(file->path), .size = file->size,
                                     .is_named = file->is_named, file->is_archive, file->is_pipe});
        VEC_PUSH(combined->seen_by, (int_vec){0});
        VEC_PUSH(combined->inodes, file->inode);
        combined->disks_differ |= process > 0;
    }
    struct input_file *known = &combined->files->items[index];
    if (file->size > known->size && file->inode != combined->inodes.items[index]) {
        combined->seen_by.items[index].count = 0;
        combined->inodes.items[index] = file->inode;
    }
    known->size = max64(known->size, file->size);
    if (file->size == known->size || file->inode == combined->inodes.items[index])
        VEC_PUSH(combined->seen_by.items[index], process);
    VEC_FREE(key);
}

static bool combine_search(void *receiver, size_t process, struct pack *message,
                           struct error *error)
{
    struct combined_search *combined = receiver;
    struct search search = {0};
    (void)error;
    PACK(message, search, &search);
    if (strcmp(search.purpose, combined->purpose) != 0)
        combined->differing_process = (int)process;
    VEC_EACH (file, search.files)
        combine_file(combined, file, (int)process);
    VEC_EACH (warning, search.warnings)
        if (names_find(&combined->warned, text_of(*warning)) == NO_SUCH_NAME) {
            names_intern(&combined->warned, text_of(*warning));
            WARN(combined->warnings, "%s", *warning);
        }
    for (size_t i = 0; i < search.inputs.count; i++) {
        const char *problem = search.errors.items[i];
        size_t index = names_intern(&combined->inputs, text_of(search.inputs.items[i]));
        if (index == combined->errors.count) {
            VEC_PUSH(combined->errors, problem ? xstrdup(problem) : NULL);
        } else if (!problem) {
            free(combined->errors.items[index]);
            combined->errors.items[index] = NULL;
        }
    }
    search_free(&search);
    return true;
}

static int by_path(const void *a, const void *b)
{
    return strverscmp(((const struct input_file *)a)->path, ((const struct input_file *)b)->path);
}

bool inputs_check_not_output(const char *output, const char *path, struct error *error)
{
    struct stat target, input;
    return !output || stat(output, &target) != 0 || stat(path, &input) != 0 ||
           input.st_dev != target.st_dev || input.st_ino != target.st_ino ||
           FAIL(error, "%s is an input; choose another name for the output", output);
}

/* A wildcard after -o makes the first of a job's files the output, and only the others inputs. */
static bool check_not_sibling(const struct input_request *request, bool is_trace,
                              struct error *error)
{
    const char *output = request->output;
    bool is_protected = file_is_from_a_job(output) ||
                        (request->wants_tables && file_name_is_of_log(output) &&
                         !file_is_ops_result(output) && table_text_is_found_in(output));
    bool has_sibling = false;
    VEC_EACH (name, request->names)
        has_sibling |= differ_only_in_numbers(output, *name);
    is_protected |= has_sibling && file_kind_of(output, false, false).match >= FILE_CLAIMED;
    return !is_protected ||
           FAIL(error, "%s holds a job's own %s; choose another name for the output, or remove it",
                output,
                is_trace                ? "trace"
                : request->wants_tables ? "tables"
                                        : "log");
}

/* Fails if the output would replace an input, even one that is unusable or of another run. An
 * earlier result in an input folder may be replaced. */
static bool check_output(const struct input_request *request, const input_file_vec *files,
                         struct error *error)
{
    const char *output = request->output;
    struct stat status;
    if (!output || stat(output, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    bool ok = true, is_trace = file_seems_a_trace(output);
    VEC_EACH (name, request->names)
        ok = ok && inputs_check_not_output(output, *name, error);
    VEC_EACH (file, *files)
        ok = ok && ((!is_trace && !file->is_archive) ||
                    inputs_check_not_output(output, file->path, error));
    return ok && check_not_sibling(request, is_trace, error);
}

bool inputs_fail_as_empty(const struct input_request *request, bool has_logs, struct error *error)
{
    byte_vec formats = {0};
    for (int row = 0; row < reader_count(); row++) {
        bytes_add(&formats, text_of(row == 0 ? "" : row + 1 < reader_count() ? ", " : " or "));
        bytes_add(&formats, text_of(reader_at(row)->description));
    }
    error_set(error, "%s: no %.*s in it%s",
              strcmp(request->names.items[0], "-") ? request->names.items[0] : STANDARD_INPUT,
              (int)formats.count, formats.items,
              request->wants_tables ? ", nor a log (*.txt, *.log, *.out) with a table"
              : has_logs ? ". Its logs tell of no timeout or failed rank, and " TABLES_HAVE_NO_TIMES
                         : "");
    VEC_FREE(formats);
    return false;
}

bool inputs_expand(struct scheduler *scheduler, const struct input_request *request,
                   input_file_vec *files, string_vec *warnings, struct error *error)
{
    struct combined_search combined = {files, .warnings = warnings, .purpose = request->purpose};
    struct task_batch batch = {&inputs_task, request, .receive = combine_search, &combined};
    for (int process = 0; process < scheduler_size(scheduler); process++)
        task_batch_add(&batch, scheduler_locality(scheduler, &(int_vec){&process, .count = 1}), 0);
    bool found = scheduler_run(scheduler, &batch, error);
    if (found && combined.differing_process)
        found = FAIL(error,
                     "processes 0 and %d were given different commands or options; to run them "
                     "apart, give --no-mpi",
                     combined.differing_process);
    VEC_EACH (problem, combined.errors)
        found = found && (!*problem || FAIL(error, "%s", *problem));
    VEC_EACH (processes, combined.seen_by) {
        struct input_file *file = &files->items[processes - combined.seen_by.items];
        if (file->is_archive || file->is_pipe)
            processes->count = 1;
        file->locality = scheduler_locality(scheduler, processes);
        VEC_FREE(*processes);
    }
    if (combined.disks_differ)
        VEC_SORT(*files, by_path);
    VEC_FREE(combined.seen_by);
    VEC_FREE(combined.inodes);
    string_vec_free(&combined.errors);
    names_free(&combined.file_keys);
    names_free(&combined.warned);
    names_free(&combined.inputs);
    return found && check_output(request, files, error);
}

void warn_of_left_out(string_vec *warnings, const string_vec *files, const char *why)
{
    const size_t most_named = 5;
    byte_vec list = {0};
    for (size_t i = 0; i < files->count && i < most_named; i++) {
        bytes_add(&list, text_of(i ? ", " : ""));
        bytes_add(&list, text_of(files->items[i]));
    }
    char more[48] = "";
    if (files->count > most_named)
        snprintf(more, sizeof more, " and %zu more", files->count - most_named);
    if (list.items)
        WARN(warnings, "Left out %zu file%s %s: %.*s%s.", files->count, plural(files->count), why,
             (int)list.count, list.items, more);
    VEC_FREE(list);
}

void input_files_free(input_file_vec *files)
{
    VEC_EACH (file, *files)
        free(file->path);
    VEC_FREE(*files);
}
