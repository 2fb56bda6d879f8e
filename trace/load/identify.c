#include "trace/load/identify.h"

#include "trace/load/file_names.h"
#include "trace/load/layouts.h"
#include "trace/load/readers.h"

LAYOUT(file_kind, NUMBER(reader), NUMBER(match), NUMBER(start_hash));
LAYOUT(identified_file, LOCAL(path), LOCAL(size), LOCAL(locality), STRUCT(kind, file_kind),
       STRUCT(identity, file_identity), LOCAL(earlier_parts), LOCAL(is_helper));

struct identify_request {
    char *path;
    bool is_named, wants_tables;
};
LAYOUT(identify_request, STRING(path), NUMBER(is_named), NUMBER(wants_tables));

static void identify_file(const void *context, struct pack *packed, struct result_queue *results)
{
    struct identify_request request = {0};
    struct error error;
    byte_vec message = {0};
    struct pack reply = {.out = &message};
    (void)context;
    PACK(packed, identify_request, &request);
    char *path = request.path;
    struct identified_file file = {.kind =
                                       file_kind_of(path, request.is_named, request.wants_tables)};
    const struct reader *reader = reader_at(file.kind.reader);
    if (pack_outcome(&reply, !reader->identify || reader->identify(path, &file.identity, &error),
                     &error))
        PACK(&reply, identified_file, &file);
    file_identity_free(&file.identity);
    free(path);
    result_queue_send(results, &message);
}

const struct task_kind identify_task = {"identify", .run = identify_file};

struct receiver {
    const input_file_vec *files;
    identified_file_vec *identified;
    string_vec *warnings;
    string_vec unrelated; /* borrowed */
    bool has_failures;    /* also in the search or the unpacking, so files may have been there */
};

static bool receive_file(void *context, size_t index, struct pack *message, struct error *error)
{
    struct receiver *receiver = context;
    const struct input_file *input = &receiver->files->items[index];
    struct identified_file file = {input->path, input->size, .locality = input->locality};
    if (!pack_outcome(message, false, error)) {
        WARN(receiver->warnings, "%s.", error->text);
        receiver->has_failures = true;
        return true;
    }
    PACK(message, identified_file, &file);
    if (file.kind.match == FILE_UNRELATED)
        VEC_PUSH(receiver->unrelated, input->path);
    else
        VEC_PUSH(*receiver->identified, file);
    return true;
}

/* Beside logs that tell of failures, the others are those of silent ranks, and may have the job's
 * size. Returns whether a log is left out. */
static bool settle_plain_logs(identified_file_vec *files, bool wants_tables)
{
    int row = -1;
    bool is_one_left_out = false;
    VEC_EACH (file, *files)
        if (!wants_tables && reader_at(file->kind.reader)->provides & HAS_FAILURES_ONLY)
            row = file->kind.reader;
    VEC_EACH (file, *files) {
        if (file->kind.match >= FILE_CLAIMED || !file_name_is_of_log(file->path))
            continue;
        if (row >= 0)
            file->kind = (struct file_kind){row, .match = FILE_CLAIMED};
        is_one_left_out |= file->kind.match == FILE_IGNORED;
    }
    VEC_KEEP(file, *files, file->kind.match != FILE_IGNORED);
    return is_one_left_out;
}

bool identify_files(struct scheduler *scheduler, const struct input_request *request,
                    const input_file_vec *files, identified_file_vec *identified,
                    string_vec *warnings, struct error *error)
{
    struct receiver receiver = {files, identified, .warnings = warnings,
                                .has_failures = warnings->count > 0};
    struct task_batch batch = {&identify_task, .receive = receive_file, &receiver};
    VEC_EACH (file, *files) {
        /* A wildcard names every JSON file that a search would find. */
        bool is_named =
            file->is_named && (request->names.count == 1 || !file_name_ends(file->path, ".json"));
        struct identify_request own = {file->path, is_named, request->wants_tables};
        struct pack pack = task_batch_add(&batch, file->locality, 0);
        PACK(&pack, identify_request, &own);
    }
    bool found = scheduler_run(scheduler, &batch, error);
    bool has_logs = settle_plain_logs(identified, request->wants_tables);
    warn_of_left_out(warnings, &receiver.unrelated,
                     request->wants_tables ? "with no trace or table" : "with no trace");
    VEC_FREE(receiver.unrelated);
    if (found && identified->count == 0)
        return receiver.has_failures ? FAIL(error, NO_USABLE_FILE)
                                     : inputs_fail_as_empty(request, has_logs, error);
    return found;
}

void identified_file_free(struct identified_file *file)
{
    file_identity_free(&file->identity);
}

void identified_files_free(identified_file_vec *files)
{
    VEC_EACH (file, *files)
        identified_file_free(file);
    VEC_FREE(*files);
}
