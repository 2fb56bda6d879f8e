/* Fuzzes the follower, and all of watch, with rank files that grow a part at a time. The first byte
 * chooses what befalls the first file halfway, and the rest is as for fuzz_rank_file.c. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/commands.h"
#include "trace/json/json.h"
#include "watch/views/lines.h"
#include "watch/views/screen.h"
#include "watch/watch.h"

#define FOLDER "watched"
#define MAX_FILES 4
#define REFRESHES 12

enum mishap {
    MISHAP_NONE,
    MISHAP_LATE_WATCHER, /* which starts only then, and reads little of what is there */
    MISHAP_DELETED,      /* for one refresh */
    MISHAP_EMPTIED,
    MISHAP_REPLACED,     /* by the last file */
    MISHAP_NEXT_PART,    /* the last file is that */
    MISHAP_DELETED_PART, /* the same, and the first part is gone */
    MISHAP_COUNT
};

static const char *const paths[MAX_FILES] = {FOLDER "/a.ddpt", FOLDER "/b.ddpt", FOLDER "/c.ddpt",
                                             FOLDER "/d.ddpt"};
static const char next_part[] = FOLDER "/a.part1.ddpt";

static void write_start(const char *path, const byte_vec *bytes, size_t refresh)
{
    size_t count = bytes->count * refresh / REFRESHES;
    FILE *file = fopen(path, "w");
    if (!file || (count && !fwrite(bytes->items, count, 1, file)) || fclose(file))
        abort();
}

static void write_files(const byte_vec *files, size_t count, size_t refresh, enum mishap mishap)
{
    for (size_t i = 0; i < count; i++)
        write_start(paths[i], &files[i], refresh);
    bool is_now = refresh == REFRESHES / 2;
    if (refresh < REFRESHES / 2)
        return;
    if (mishap == MISHAP_DELETED_PART || (mishap == MISHAP_DELETED && is_now))
        unlink(paths[0]);
    if (mishap == MISHAP_EMPTIED && is_now)
        write_start(paths[0], files, 0);
    if (mishap >= MISHAP_REPLACED)
        write_start(mishap == MISHAP_REPLACED ? paths[0] : next_part, &files[count - 1], refresh);
}

static void show(struct screen *screen, const struct watch_state *state)
{
    char *text;
    size_t length;
    FILE *out = xopen_memstream(&text, &length);
    lines_write_json(out, state);
    fflush(out);
    struct json_cursor cursor = json_cursor_of((struct text){text, length});
    if (!json_value(&cursor).bytes || !json_is_strict((struct text){text, length}))
        abort();
    screen_take_events(screen, state);
    screen_draw(out, screen, state);
    fclose(out);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    enum mishap mishap = data[0] % MISHAP_COUNT;
    byte_vec files[MAX_FILES] = {0};
    size_t count = 0;
    for (struct text rest = {(const char *)data + 1, size - 1}; rest.length && count < MAX_FILES;)
        make_rank_file(take_part(&rest, "\n@@\n"), &files[count++]);
    bool is_late = mishap == MISHAP_LATE_WATCHER;
    struct watch watch = {{2 * SECOND, UNKNOWN, .is_unhurried = true},
                          .folder = {FOLDER, .recent = is_late ? SECOND : 60 * SECOND}};
    struct screen screen = {1 + data[size - 1], 1 + data[size - 2] % 64, .in_unicode = true};
    mkdir(FOLDER, 0777);
    for (size_t refresh = is_late ? REFRESHES / 2 : 1; refresh <= REFRESHES; refresh++) {
        write_files(files, count, refresh, mishap);
        watch_refresh(&watch, (int64_t)refresh * SECOND);
        show(&screen, &watch.state);
    }
    watch_free(&watch);
    string_vec_free(&screen.events);
    for (size_t i = 0; i < count; i++) {
        unlink(paths[i]);
        VEC_FREE(files[i]);
    }
    unlink(next_part);
    return 0;
}
