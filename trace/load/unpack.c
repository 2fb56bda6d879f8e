#include "trace/load/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/numbers.h"
#include "base/packing.h"
#include "base/stored_files.h"
#include "base/tasks/spill.h"
#include "trace/load/archive.h"
#include "trace/load/file_kind.h"
#include "trace/load/file_names.h"

/* An archive that only lies in a folder may be a data set. Its search ends after this much with no
 * input in it. */
#define MAX_FRUITLESS_BYTES (16 << 20)
#define MAX_FRUITLESS_MEMBERS 1000

/* This much of a member is enough for file_kind_of to tell that it is unrelated. */
#define TELLING_BLOCKS 5
/* A packed member will inflate again, and no packing shrinks it much. */
#define COST_OF_PACKED_BYTE 16

#define NO_ROOM "there is no room to hold it; set TMPDIR to a folder with more"

static struct spill storage = {PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};

struct unpack_request {
    char *path;
    bool is_named, is_pipe, wants_tables;
};
LAYOUT(unpack_request, STRING(path), NUMBER(is_named), NUMBER(is_pipe), NUMBER(wants_tables));

struct member {
    char *path;
    int64_t size;
};
LAYOUT(member, STRING(path), NUMBER(size));

struct unpack_reply {
    VEC(struct member) members;
    string_vec warnings;
};
LAYOUT(unpack_reply, STRUCTS(members, member), STRINGS(warnings));

/* Of one input, with all the archives in it. */
struct unpacking {
    const struct unpack_request *request;
    struct unpack_reply reply;
    struct names paths;
    string_vec encrypted, links;
    byte_vec block;
    const struct archive_walk *outermost;
    int depth;
    uint64_t cost; /* about the bytes that were unpacked */
    size_t fruitless_bytes, fruitless_members;
    const char *stop; /* why it ends early, or NULL */
    bool is_refused;  /* so that nothing of it is used */
};

static bool store_block(struct stored_file *file, const byte_vec *block)
{
    int64_t offset = block->count ? spill_put(&storage, text_in(block)) : 0;
    if (offset < 0 || !block->count)
        return offset >= 0;
    file->descriptor = storage.descriptor;
    file->size += (int64_t)block->count;
    VEC_PUSH(file->blocks, offset);
    return true;
}

static void empty_file(struct stored_file *file)
{
    VEC_EACH (offset, file->blocks) {
        int64_t left = file->size - (offset - file->blocks.items) * STORED_BLOCK;
        spill_drop(&storage, *offset, min64(left, STORED_BLOCK));
    }
    VEC_FREE(file->blocks);
    free(file->fault);
    *file = (struct stored_file){0};
}

static void refuse(struct unpacking *unpacking, const char *reason)
{
    unpacking->stop = reason;
    unpacking->is_refused = true;
}

static bool is_within_limits(struct unpacking *unpacking)
{
    const struct archive_walk *outermost = unpacking->outermost;
    /* A zip file can have the same bytes read many times. */
    uint64_t taken = outermost->size < 0
                         ? outermost->input.taken
                         : (uint64_t)min64((int64_t)outermost->input.taken, outermost->size);
    if (unpacking->stop)
        return false;
    if (unpacking->cost > FREE_INFLATION + MAX_INFLATION * taken)
        refuse(unpacking, INFLATES_TOO_FAR);
    else if (names_are_too_many(names_count(&unpacking->paths), unpacking->paths.bytes.count))
        refuse(unpacking, "it has over a million files to read, or over 128 MiB of their names");
    else if (!unpacking->request->is_named &&
             (unpacking->fruitless_bytes > MAX_FRUITLESS_BYTES ||
              unpacking->fruitless_members > MAX_FRUITLESS_MEMBERS))
        unpacking->stop = "not searched to its end, as a long stretch of it has nothing to read; "
                          "give it as an input to have all of it searched";
    return !unpacking->stop;
}

static bool may_go_on(void *context, size_t bytes)
{
    struct unpacking *unpacking = context;
    unpacking->fruitless_bytes += bytes;
    unpacking->cost += unpacking->depth > 1 ? bytes : 0;
    return is_within_limits(unpacking);
}

static bool is_litter(const char *name)
{
    char *whole = xformat("/%s", name);
    bool is = basename(whole)[0] == '.' || strstr(whole, "/__MACOSX/") || strstr(whole, "/.git/") ||
              strstr(whole, "/.ipynb_checkpoints/");
    free(whole);
    return is;
}

/* Whether the search of an archive is worth going on with, for the sake of more like it. */
static bool is_fruit(const char *path)
{
    return file_seems_a_trace(path) || file_name_is_surely_of_log(path);
}

/* Stores the rest of the member whose start is in the block. False if it is of no use. */
static bool store_member(struct unpacking *unpacking, struct archive_walk *walk, const char *path,
                         struct stored_file *file, bool is_intact, struct error *damage)
{
    byte_vec *block = &unpacking->block;
    bool is_archive = file_name_is_of_archive(path), is_wanted = false;
    size_t cost = input_is_packed(text_in(block)) && !is_archive ? COST_OF_PACKED_BYTE : 1;
    for (size_t blocks = 1;; blocks++, block->count = 0) {
        is_intact = is_intact && archive_walk_read(walk, block, STORED_BLOCK, damage);
        unpacking->cost += cost * block->count;
        if (!store_block(file, block))
            refuse(unpacking, NO_ROOM);
        if (blocks == 1 && !is_archive && !file_is_wanted(path))
            return false;
        is_wanted |= blocks == 1 && is_fruit(path);
        if (is_wanted)
            unpacking->fruitless_bytes = unpacking->fruitless_members = 0;
        if (!is_within_limits(unpacking))
            return false;
        if (!is_intact) {
            file->fault = xstrdup(damage->text);
            file->is_corrupt = !archive_walk_is_cut(walk);
        }
        if (!is_intact || block->count < STORED_BLOCK ||
            (blocks == TELLING_BLOCKS && !is_wanted && !is_archive && !file_name_is_of_log(path) &&
             file_kind_of(path, false, unpacking->request->wants_tables).match == FILE_UNRELATED))
            return true;
    }
}

static void unpack_archive(struct unpacking *unpacking, const char *path);

static void take_member(struct unpacking *unpacking, struct archive_walk *walk, const char *path)
{
    byte_vec *block = &unpacking->block;
    struct error damage;
    block->count = 0;
    bool is_intact = archive_walk_read(walk, block, INPUT_HEAD_SIZE, &damage);
    unpacking->cost += block->count;
    VEC_RESERVE(*block, block->count + INPUT_MARGIN); /* scanners look past the end */
    memset(block->items + block->count, 0, INPUT_MARGIN);
    if (!file_name_is_wanted(path) && !file_name_is_of_archive(path) &&
        !input_is_packed(text_in(block)) && !file_head_is_wanted(text_in(block)))
        return;
    /* As when it is unpacked, a later member replaces an earlier one of the same name. */
    names_intern(&unpacking->paths, text_of(path));
    struct stored_file *file = stored_files_add(path);
    empty_file(file);
    bool is_kept = store_member(unpacking, walk, path, file, is_intact, &damage);
    if (is_kept && !file_name_is_of_archive(path)) {
        VEC_PUSH(unpacking->reply.members, (struct member){xstrdup(path), file->size});
        return;
    }
    if (is_kept)
        unpack_archive(unpacking, path);
    empty_file(file);
}

static void take_members(struct unpacking *unpacking, struct archive_walk *walk, const char *path)
{
    bool is_first = true;
    for (struct archive_member member; archive_walk_next(walk, &member); is_first = false) {
        const char *name = member.name;
        while (name[0] == '/' || text_starts(text_of(name), "./"))
            name++;
        /* PyTorch's checkpoints, which are often named .pth.tar. */
        if (is_first && string_ends(name, "/data.pkl"))
            return;
        unpacking->fruitless_members++;
        if (!is_within_limits(unpacking))
            return;
        if (is_litter(name))
            continue;
        char *own = xformat("%s/%s", path, name);
        if (member.is_encrypted)
            VEC_PUSH(unpacking->encrypted, xstrdup(own));
        else if (!member.is_link)
            take_member(unpacking, walk, own);
        else if (file_reader_by_suffix(own))
            VEC_PUSH(unpacking->links, xstrdup(own));
        free(own);
    }
}

static void unpack_archive(struct unpacking *unpacking, const char *path)
{
    struct unpack_reply *reply = &unpacking->reply;
    struct archive_walk walk = {.may_go_on = may_go_on, .context = unpacking};
    struct error error;
    size_t earlier = reply->members.count;
    if (unpacking->depth == MAX_ARCHIVE_DEPTH) {
        WARN(&reply->warnings, "%s: skipped: archives are read only %d deep.", path,
             MAX_ARCHIVE_DEPTH);
        return;
    }
    if (unpacking->depth++ == 0)
        unpacking->outermost = &walk;
    if (archive_walk_open(&walk, path, &error)) {
        take_members(unpacking, &walk, path);
        if (walk.input.is_refused)
            refuse(unpacking, INFLATES_TOO_FAR);
        if (walk.damage.text[0] && !unpacking->stop)
            WARN(&reply->warnings, "%s: %s%s.", path, walk.damage.text,
                 reply->members.count > earlier ? "; what could be unpacked was read" : "");
        /* One checksum covers them all, so there is no telling which is wrong. */
        for (size_t i = earlier; walk.input.is_corrupt && i < reply->members.count; i++)
            stored_files_add(reply->members.items[i].path)->is_corrupt = true;
        archive_walk_close(&walk);
    } else {
        WARN(&reply->warnings, "%s.", error.text);
    }
    if (--unpacking->depth == 0)
        unpacking->outermost = NULL;
}

static bool store_pipe(const char *path, byte_vec *block, struct error *error)
{
    if (stored_files_find(path)) /* as both sides of a comparison */
        return true;
    int descriptor = strcmp(path, STANDARD_INPUT) ? open(path, O_RDONLY | O_CLOEXEC)
                                                  : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return FAIL(error, "%s: %s", path, strerror(errno));
    struct stored_file *file = stored_files_add(path);
    const char *problem = NULL;
    VEC_RESERVE(*block, STORED_BLOCK);
    for (ssize_t got = 1; got && !problem;) {
        got = read(descriptor, block->items + block->count, STORED_BLOCK - block->count);
        if (got < 0 && errno != EINTR)
            problem = strerror(errno);
        block->count += got > 0 ? got : 0;
        if (got == 0 || block->count == STORED_BLOCK) {
            problem = store_block(file, block) ? NULL : NO_ROOM;
            block->count = 0;
        }
    }
    close(descriptor);
    return !problem || FAIL(error, "%s: %s", path, problem);
}

static int by_path(const void *a, const void *b)
{
    return strverscmp(((const struct member *)a)->path, ((const struct member *)b)->path);
}

/* Leaves the last of each name, in the order of a folder's search. */
static void finish(struct unpacking *unpacking)
{
    struct unpack_reply *reply = &unpacking->reply;
    size_t kept = 0;
    VEC_SORT(reply->members, by_path);
    VEC_EACH (member, reply->members) {
        if (unpacking->is_refused)
            empty_file(stored_files_add(member->path));
        if (unpacking->is_refused ||
            (member != &VEC_LAST(reply->members) && by_path(member, member + 1) == 0))
            free(member->path);
        else
            reply->members.items[kept++] = *member;
    }
    reply->members.count = kept;
    if (unpacking->stop)
        WARN(&reply->warnings, "%s: %s.", unpacking->request->path, unpacking->stop);
    warn_of_left_out(&reply->warnings, &unpacking->encrypted,
                     "that must be unpacked by hand, being encrypted");
    warn_of_left_out(&reply->warnings, &unpacking->links, "that the archive holds only as links");
}

static void unpack_file(const void *context, struct pack *packed, struct result_queue *results)
{
    struct unpack_request request = {0};
    struct unpacking unpacking = {.request = &request};
    struct unpack_reply *reply = &unpacking.reply;
    struct error error;
    byte_vec message = {0};
    (void)context;
    PACK(packed, unpack_request, &request);
    const char *path = request.path;
    if (request.is_pipe && !store_pipe(path, &unpacking.block, &error))
        WARN(&reply->warnings, "%s.", error.text);
    else if (archive_is_found_in(path) || (!request.is_pipe && !file_seems_a_trace(path)))
        unpack_archive(&unpacking, path);
    else
        VEC_PUSH(
            reply->members,
            (struct member){xstrdup(path), request.is_pipe ? stored_files_find(path)->size : 0});
    finish(&unpacking);
    PACK(&(struct pack){.out = &message}, unpack_reply, reply);
    VEC_EACH (member, reply->members)
        free(member->path);
    VEC_FREE(reply->members);
    string_vec_free(&reply->warnings);
    string_vec_free(&unpacking.encrypted);
    string_vec_free(&unpacking.links);
    names_free(&unpacking.paths);
    VEC_FREE(unpacking.block);
    free(request.path);
    result_queue_send(results, &message);
}

const struct task_kind unpack_task = {"unpack", .run = unpack_file};

struct receiver {
    const input_file_vec *files;
    size_t next; /* among those */
    input_file_vec unpacked;
    string_vec *warnings;
};

static bool needs_unpacking(const struct input_file *file)
{
    return file->is_archive || file->is_pipe;
}

static void pass_plain_files(struct receiver *receiver)
{
    for (; receiver->next < receiver->files->count; receiver->next++) {
        struct input_file file = receiver->files->items[receiver->next];
        if (needs_unpacking(&file))
            return;
        file.path = xstrdup(file.path);
        VEC_PUSH(receiver->unpacked, file);
    }
}

static bool receive_members(void *context, size_t index, struct pack *message, struct error *error)
{
    struct receiver *receiver = context;
    struct unpack_reply reply = {0};
    (void)index, (void)error;
    pass_plain_files(receiver);
    const struct input_file *outer = &receiver->files->items[receiver->next++];
    PACK(message, unpack_reply, &reply);
    VEC_EACH (member, reply.members)
        VEC_PUSH(
            receiver->unpacked,
            (struct input_file){member->path, member->size, outer->locality,
                                .is_named = outer->is_named && !strcmp(member->path, outer->path)});
    VEC_EACH (warning, reply.warnings)
        VEC_PUSH(*receiver->warnings, *warning);
    VEC_FREE(reply.members);
    VEC_FREE(reply.warnings);
    return true;
}

bool unpack_inputs(struct scheduler *scheduler, const struct input_request *request,
                   input_file_vec *files, string_vec *warnings, struct error *error)
{
    struct receiver receiver = {files, .warnings = warnings};
    struct task_batch batch = {&unpack_task, .verb = "Unpacking", .receive = receive_members,
                               &receiver};
    VEC_EACH (file, *files) {
        if (!needs_unpacking(file))
            continue;
        struct unpack_request own = {file->path, file->is_named, file->is_pipe,
                                     request->wants_tables};
        struct pack pack = task_batch_add(&batch, file->locality, file->size);
        PACK(&pack, unpack_request, &own);
    }
    if (batch.tasks.count == 0)
        return true;
    bool is_done = scheduler_run(scheduler, &batch, error);
    pass_plain_files(&receiver);
    input_files_free(files);
    *files = receiver.unpacked;
    return is_done;
}

void unpack_forget(void)
{
    stored_files_free();
    spill_close(&storage);
    storage = SPILL_UNUSED;
}
