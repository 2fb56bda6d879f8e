#include "trace/load/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "trace/load/file_kind.h"
#include "trace/load/rank_names.h"
#include "trace/load/readers.h"
#include "trace/text/table_text.h"

struct found_file {
    char *path;
    int64_t size, changed;
    uint64_t inode;
};
LAYOUT(found_file, STRING(path), NUMBER(size), NUMBER(changed), NUMBER(inode));

/* What one process finds. */
struct search {
    char *purpose;
    bool wants_logs, has_logs;
    VEC(struct found_file) files;
    string_vec warnings;
    string_vec inputs, complaints; /* in pairs; NULL is no complaint */
    struct names visited;
};
LAYOUT(search, STRING(purpose), LOCAL(wants_logs), NUMBER(has_logs), STRUCTS(files, found_file),
       STRINGS(warnings), STRINGS(inputs), STRINGS(complaints), LOCAL(visited));

static void add_file(struct search *search, const char *path, const struct stat *status)
{
    VEC_PUSH(search->files,
             (struct found_file){xstrdup(path), status->st_size,
                                 status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec,
                                 status->st_ino});
}

static bool is_first_visit(struct search *search, const struct stat *status)
{
    const uint64_t key[] = {status->st_dev, status->st_ino};
    size_t known = names_count(&search->visited);
    return names_intern(&search->visited, (struct text){(const char *)key, sizeof key}) == known;
}

static bool may_be_log(const char *name)
{
    static const char *const endings[] = {".txt", ".log", ".out", ".err", "stdout", "stderr"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (string_ends(name, endings[i]))
            return true;
    return false;
}

static bool is_wanted(const struct search *search, const char *path)
{
    return file_reader_by_suffix(path) ||
           (search->wants_logs && may_be_log(path) && !file_is_ops_result(path)) ||
           (!string_ends(path, ".part") && file_seems_a_trace(path));
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void search_folder(struct search *search, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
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
        } else if (S_ISREG(status.st_mode) && is_wanted(search, path) &&
                   is_first_visit(search, &status)) {
            add_file(search, path, &status);
        }
        search->has_logs |= may_be_log(path);
        free(path);
        free(entries[i]);
    }
    free(entries);
}

static bool add_input(struct search *search, const char *input, struct error *error)
{
    struct stat status;
    if (stat(input, &status) != 0)
        return FAIL(error, "%s: %s", input, strerror(errno));
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return FAIL(error,
                    "%s: not a file or folder; inputs are read more than once, so a pipe "
                    "will not do",
                    input);
    if (!is_first_visit(search, &status))
        return true;
    if (S_ISDIR(status.st_mode))
        search_folder(search, input);
    else
        add_file(search, input, &status);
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
    string_vec_free(&search->complaints);
    names_free(&search->visited);
}

static void search_inputs(const void *context, struct pack *request, struct result_queue *results)
{
    const struct input_request *own = context;
    struct search search = {xstrdup(own->purpose), .wants_logs = own->wants_logs};
    byte_vec message = {0};
    (void)request;
    VEC_EACH (input, own->names) {
        struct error error;
        bool found = add_input(&search, *input, &error);
        VEC_PUSH(search.inputs, xstrdup(*input));
        VEC_PUSH(search.complaints, found ? NULL : xstrdup(error.text));
    }
    PACK(&(struct pack){.out = &message}, search, &search);
    search_free(&search);
    result_queue_send(results, &message);
}

const struct task_kind inputs_task = {"inputs", .run = search_inputs};

/* What all processes find together. */
struct census {
    input_file_vec *files;
    string_vec *warnings;
    struct names file_keys, warned, inputs;
    VEC(int_vec) seen_by;  /* by file */
    string_vec complaints; /* by input; NULL once any process has found it */
    VEC(uint64_t) inodes;  /* by file */
    const char *purpose;
    int dissenter; /* a process with another purpose, or 0 */
    bool disks_differ, has_logs;
};

/* Two nodes can each have a trace.json of their own. A rank file's name is unique, but it may grow
 * while the processes look, and a node may hold an early copy of it. */
static void count_file(struct census *census, const struct found_file *file, int process)
{
    byte_vec key = {0};
    bytes_add(&key, text_of(file->path));
    const struct reader *reader = file_reader_by_suffix(file->path);
    if (!reader || !reader->has_unique_paths)
        bytes_add(&key, (struct text){(const char *)(int64_t[]){file->size, file->changed},
                                      2 * sizeof(int64_t)});
    size_t index = names_intern(&census->file_keys, text_in(&key));
    if (index == census->files->count) {
        VEC_PUSH(*census->files, (struct input_file){xstrdup(file->path), .size = file->size});
        VEC_PUSH(census->seen_by, (int_vec){0});
        VEC_PUSH(census->inodes, file->inode);
        census->disks_differ |= process > 0;
    }
    struct input_file *known = &census->files->items[index];
    if (file->size > known->size && file->inode != census->inodes.items[index]) {
        census->seen_by.items[index].count = 0;
        census->inodes.items[index] = file->inode;
    }
    known->size = max64(known->size, file->size);
    if (file->size == known->size || file->inode == census->inodes.items[index])
        VEC_PUSH(census->seen_by.items[index], process);
    VEC_FREE(key);
}

static bool count_search(void *receiver, size_t process, struct pack *message, struct error *error)
{
    struct census *census = receiver;
    struct search search = {0};
    (void)error;
    PACK(message, search, &search);
    if (strcmp(search.purpose, census->purpose) != 0)
        census->dissenter = (int)process;
    census->has_logs |= search.has_logs;
    VEC_EACH (file, search.files)
        count_file(census, file, (int)process);
    VEC_EACH (warning, search.warnings)
        if (names_find(&census->warned, text_of(*warning)) == NO_SUCH_NAME) {
            names_intern(&census->warned, text_of(*warning));
            WARN(census->warnings, "%s", *warning);
        }
    for (size_t i = 0; i < search.inputs.count; i++) {
        const char *complaint = search.complaints.items[i];
        size_t index = names_intern(&census->inputs, text_of(search.inputs.items[i]));
        if (index == census->complaints.count) {
            VEC_PUSH(census->complaints, complaint ? xstrdup(complaint) : NULL);
        } else if (!complaint) {
            free(census->complaints.items[index]);
            census->complaints.items[index] = NULL;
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
static bool spares_siblings(const struct input_request *request, bool is_trace, struct error *error)
{
    const char *output = request->output;
    bool is_precious = file_is_from_a_job(output) ||
                       (request->wants_logs && may_be_log(output) && !file_is_ops_result(output) &&
                        table_text_is_found_in(output));
    VEC_EACH (name, request->names)
        is_precious |= is_trace && differ_only_in_numbers(output, *name);
    return !is_precious ||
           FAIL(error, "%s holds a job's own %s; choose another name for the output, or remove it",
                output, is_trace ? "trace" : "tables");
}

/* Also those that will turn out unusable, or of another run. An earlier result in an input folder
 * may be replaced. */
static bool spares_inputs(const struct input_request *request, const input_file_vec *files,
                          struct error *error)
{
    const char *output = request->output;
    struct stat status;
    if (!output || stat(output, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    bool spares = true, is_trace = file_seems_a_trace(output);
    VEC_EACH (name, request->names)
        spares = spares && inputs_check_not_output(output, *name, error);
    VEC_EACH (file, *files)
        spares = spares && (!is_trace || inputs_check_not_output(output, file->path, error));
    return spares && spares_siblings(request, is_trace, error);
}

static bool fail_for_no_files(const struct input_request *request, bool has_logs,
                              struct error *error)
{
    byte_vec formats = {0};
    for (int row = 0; row < reader_count(); row++) {
        bytes_add(&formats, text_of(row == 0 ? "" : row + 1 < reader_count() ? ", " : " or "));
        bytes_add(&formats, text_of(reader_at(row)->description));
    }
    error_set(error, "%s: no %.*s in it%s", request->names.items[0], (int)formats.count,
              formats.items,
              request->wants_logs ? ", nor a log (*.txt, *.log, *.out)"
              : has_logs          ? "; " TABLES_HAVE_NO_TIMES
                                  : "");
    VEC_FREE(formats);
    return false;
}

bool inputs_expand(struct scheduler *scheduler, const struct input_request *request,
                   input_file_vec *files, string_vec *warnings, struct error *error)
{
    struct census census = {files, .warnings = warnings, .purpose = request->purpose};
    struct task_batch batch = {&inputs_task, request, .receive = count_search, &census};
    for (int process = 0; process < scheduler_size(scheduler); process++)
        task_batch_add(&batch, scheduler_locality(scheduler, &(int_vec){&process, .count = 1}), 0);
    bool found = scheduler_run(scheduler, &batch, error);
    if (found && census.dissenter)
        found = FAIL(error,
                     "processes 0 and %d were given different commands or options; to run them "
                     "apart, give --no-mpi",
                     census.dissenter);
    VEC_EACH (complaint, census.complaints)
        found = found && (!*complaint || FAIL(error, "%s", *complaint));
    VEC_EACH (processes, census.seen_by) {
        files->items[processes - census.seen_by.items].locality =
            scheduler_locality(scheduler, processes);
        VEC_FREE(*processes);
    }
    if (census.disks_differ)
        VEC_SORT(*files, by_path);
    VEC_FREE(census.seen_by);
    VEC_FREE(census.inodes);
    string_vec_free(&census.complaints);
    names_free(&census.file_keys);
    names_free(&census.warned);
    names_free(&census.inputs);
    if (found && files->count == 0)
        return fail_for_no_files(request, census.has_logs, error);
    return found && spares_inputs(request, files, error);
}

void input_files_free(input_file_vec *files)
{
    VEC_EACH (file, *files)
        free(file->path);
    VEC_FREE(*files);
}
