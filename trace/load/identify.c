#include "trace/load/identify.h"

#include "trace/ddpt/rank_scanner.h"
#include "trace/event.h"

/* A launcher's first probe comes within seconds, or not at all. */
#define PROBE_SEARCH_TIME (5 * SECOND)
#define PROBE_SEARCH_RECORDS 20000

static void find_hub(struct rank_scanner *scanner, struct identified_file *file)
{
    struct record record;
    for (int i = 0; i < PROBE_SEARCH_RECORDS && rank_scanner_next(scanner, &record) &&
                    (file->part || record.time < file->start + PROBE_SEARCH_TIME);
         i++) {
        int64_t offset = record.fields[PROBE_OFFSET];
        if (record.kind == RECORD_PROBE && offset > -MAX_TIME && offset < MAX_TIME) {
            file->hub = record.fields[PROBE_HUB];
            file->start -= offset;
            file->end -= offset;
            return;
        }
    }
}

static bool identify(const char *path, struct identified_file *file, struct error *error)
{
    struct rank_scanner scanner;
    struct record record;
    if (!rank_scanner_open(&scanner, path, error))
        return false;
    bool known =
        rank_scanner_next(&scanner, &record) && rank_identity_parse(&record, &file->identity);
    if (known) {
        file->start = file->created = record.time;
        file->part = record.fields[IDENTITY_PART];
        file->end = max64(record.time, rank_file_last_time(path));
        find_hub(&scanner, file);
    }
    rank_scanner_close(&scanner);
    return known || FAIL(error, "%s: the record that names the rank is cut or corrupt", path);
}

static void pack_candidate(struct pack *pack, struct identified_file *file)
{
    struct rank_identity *identity = &file->identity;
    char **const strings[] = {&identity->job, &identity->launcher, &identity->host,
                              &identity->affinity, &identity->process};
    PACK(pack, *file);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        pack_string(pack, strings[i]);
}

static void identify_file(const void *context, struct pack *request, struct result_queue *results)
{
    char *path = NULL;
    struct error error;
    byte_vec message = {0};
    struct pack reply = {.out = &message};
    (void)context;
    pack_string(request, &path);
    struct identified_file file = {.is_rank_file =
                                       string_ends(path, RANK_FILE_SUFFIX) || is_rank_file(path)};
    if (pack_outcome(&reply, !file.is_rank_file || identify(path, &file, &error), &error)) {
        pack_candidate(&reply, &file);
        rank_identity_free(&file.identity);
    }
    free(path);
    result_queue_send(results, &message);
}

const struct task_kind identify_task = {"survey", .run = identify_file};

struct survey {
    const input_file_vec *files;
    identified_file_vec *candidates;
    string_vec *warnings;
};

static bool take_candidate(void *receiver, size_t index, struct pack *message, struct error *error)
{
    const struct survey *survey = receiver;
    const struct input_file *file = &survey->files->items[index];
    struct identified_file candidate = {0};
    if (!pack_outcome(message, false, error)) {
        WARN(survey->warnings, "%s.", error->text);
        return true;
    }
    pack_candidate(message, &candidate);
    candidate.path = file->path;
    candidate.size = file->size;
    candidate.locality = file->locality;
    VEC_PUSH(*survey->candidates, candidate);
    return true;
}

bool identify_files(struct scheduler *scheduler, const input_file_vec *files,
                    identified_file_vec *candidates, string_vec *warnings, struct error *error)
{
    struct survey survey = {files, candidates, warnings};
    struct task_batch batch = {&identify_task, .receive = take_candidate, &survey};
    VEC_EACH (file, *files) {
        struct pack request = batch_add(&batch, file->locality, 0);
        pack_string(&request, &file->path);
    }
    return scheduler_run(scheduler, &batch, error);
}

void identified_files_free(identified_file_vec *candidates)
{
    VEC_EACH (file, *candidates)
        rank_identity_free(&file->identity);
    VEC_FREE(*candidates);
}
