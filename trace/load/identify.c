#include "trace/load/identify.h"

#include "trace/load/file_kind.h"
#include "trace/load/layouts.h"
#include "trace/load/readers.h"

LAYOUT(identified_file, LOCAL(path), LOCAL(size), LOCAL(locality), NUMBER(reader),
       STRUCT(identity, file_identity), LOCAL(earlier_parts), LOCAL(is_helper));

static void identify_file(const void *context, struct pack *request, struct result_queue *results)
{
    char *path = NULL;
    struct error error;
    byte_vec message = {0};
    struct pack reply = {.out = &message};
    (void)context;
    pack_string(request, &path);
    struct identified_file file = {.reader = file_choose_reader(path)};
    const struct reader *reader = reader_at(file.reader);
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
};

static bool receive_file(void *context, size_t index, struct pack *message, struct error *error)
{
    const struct receiver *receiver = context;
    const struct input_file *input = &receiver->files->items[index];
    struct identified_file file = {input->path, input->size, .locality = input->locality};
    if (!pack_outcome(message, false, error)) {
        WARN(receiver->warnings, "%s.", error->text);
        return true;
    }
    PACK(message, identified_file, &file);
    VEC_PUSH(*receiver->identified, file);
    return true;
}

bool identify_files(struct scheduler *scheduler, const input_file_vec *files,
                    identified_file_vec *identified, string_vec *warnings, struct error *error)
{
    struct receiver receiver = {files, identified, warnings};
    struct task_batch batch = {&identify_task, .receive = receive_file, &receiver};
    VEC_EACH (file, *files) {
        struct pack request = task_batch_add(&batch, file->locality, 0);
        pack_string(&request, &file->path);
    }
    return scheduler_run(scheduler, &batch, error);
}

void identified_files_free(identified_file_vec *files)
{
    VEC_EACH (file, *files)
        file_identity_free(&file->identity);
    VEC_FREE(*files);
}
