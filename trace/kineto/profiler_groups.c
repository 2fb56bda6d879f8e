#include "trace/kineto/profiler_groups.h"

#include "base/limits.h"
#include "trace/json/json.h"
#include "trace/kineto/profiler_args.h"

static const char *const library_names[] = {
    [LIBRARY_NCCL] = "nccl", [LIBRARY_GLOO] = "gloo", [LIBRARY_MPI] = "mpi"};

size_t profiler_groups_keep_text(struct profiler_groups *groups, struct text text)
{
    return text.length ? names_intern(&groups->texts, text) : NO_TEXT;
}

static struct text kept_text(const struct profiler_groups *groups, size_t index)
{
    return index == NO_TEXT ? (struct text){0} : names_get(&groups->texts, index);
}

static struct pg_config_entry read_entry(struct json_cursor *cursor, struct text *backends)
{
    struct pg_config_entry entry = {0};
    for (struct text key; json_next_key(cursor, &key);) {
        struct text value = json_value(cursor);
        entry.name = text_is(key, "pg_name") ? json_unquote(value) : entry.name;
        *backends = text_is(key, "backend_config") ? value : *backends;
        entry.size = text_is(key, "pg_size") ? value : entry.size;
        entry.ranks = text_is(key, "ranks") ? value : entry.ranks;
    }
    return entry;
}

static void forget_config(struct profiler_groups *groups)
{
    free(groups->config);
    names_free(&groups->configured_names);
    VEC_FREE(groups->configured);
    memset(groups->only_with, 0, sizeof groups->only_with);
}

void profiler_groups_configure(struct profiler_groups *groups, struct text config)
{
    size_t having[LIBRARY_COUNT] = {0};
    forget_config(groups);
    groups->config = xstrndup(config.bytes, config.length);
    struct json_cursor cursor = json_cursor_of((struct text){groups->config, config.length});
    for (json_enter(&cursor, '['); json_next_element(&cursor) && json_enter(&cursor, '{');) {
        struct text backends = {0};
        struct pg_config_entry entry = read_entry(&cursor, &backends);
        for (enum library library = 0; library < LIBRARY_COUNT; library++)
            if (text_has(backends, library_names[library]))
                groups->only_with[library] =
                    having[library]++ ? (struct pg_config_entry){0} : entry;
        size_t index = names_intern(&groups->configured_names, entry.name);
        if (index == groups->configured.count)
            VEC_PUSH(groups->configured, entry);
        else
            groups->configured.items[index] = (struct pg_config_entry){.name = entry.name};
    }
}

/* The pg_config entry of that name. With no name, the only entry that has this library. */
static struct pg_config_entry configured_group(const struct profiler_groups *groups,
                                               struct text name, enum library library)
{
    if (name.length == 0)
        return groups->only_with[library];
    size_t index = names_find(&groups->configured_names, name);
    return index == NO_SUCH_NAME ? (struct pg_config_entry){0} : groups->configured.items[index];
}

static void add_strided(int_vec *members, int64_t first, int64_t stride, int64_t size)
{
    if (first < 0 || stride <= 0 || stride > MAX_RANKS || size > MAX_RANKS ||
        first >= MAX_RANKS - stride * (size - 1))
        return;
    for (int64_t i = 0; i < size; i++)
        VEC_PUSH(*members, (int)(first + stride * i));
}

static void list_members(int_vec *members, const struct profiler_groups *groups,
                         const struct group_clue *clue, struct text configured, int64_t size)
{
    profiler_args_members(configured, size, members);
    if (members->count == 0)
        profiler_args_members(kept_text(groups, clue->ranks), size, members);
    if (members->count == 0 && size > 0)
        add_strided(members, clue->first_rank, clue->rank_stride, size);
}

static struct group describe_group(const struct profiler_groups *groups,
                                   const struct group_clue *clue, size_t track,
                                   enum library library)
{
    struct text name = kept_text(groups, clue->name);
    struct pg_config_entry config = configured_group(groups, name, library);
    int64_t size = clue->size > 0 ? clue->size : json_int(config.size);

    struct group group = {.named = name.length > 0, .on_device = library == LIBRARY_NCCL};
    /* A group of all ranks needs no list, which saves its square in memory. */
    if (size != groups->summary->world_size || size <= 2)
        list_members(&group.members, groups, clue, config.ranks, size);
    if (group.members.count)
        size = (int64_t)group.members.count;
    group.size = size > 0 && size <= MAX_RANKS ? (int)size : 0;

    /* Each NCCL communicator has a stream of its own, while gloo's threads come and go. */
    struct text stream = kept_text(groups, track);
    if (group.named)
        group.name = xformat("%s group %.*s", library_names[library], (int)name.length, name.bytes);
    else if (group.on_device && stream.length)
        group.name = xformat("nccl stream %.*s", (int)stream.length, stream.bytes);
    else
        group.name = xstrdup(library_names[library]);
    return group;
}

size_t profiler_groups_find(struct profiler_groups *groups, const struct group_clue *clue,
                            size_t track, enum library library)
{
    const size_t key[] = {track, clue->name, clue->ranks, (size_t)clue->size, library};
    groups->are_too_many |=
        groups->summary->groups.count > MAX_GROUPS || groups->listed_members > MAX_GROUP_MEMBERS;
    if (groups->are_too_many)
        return 0;
    size_t index = names_intern(&groups->keys, (struct text){(const char *)key, sizeof key});
    if (index == groups->found.count) {
        struct group group = describe_group(groups, clue, track, library);
        groups->listed_members += group.members.count;
        VEC_PUSH(groups->found, group_index_add(&groups->index, groups->summary, group));
    }
    return groups->found.items[index];
}

void profiler_groups_add_idle(struct profiler_groups *groups)
{
    VEC_EACH (entry, groups->configured) {
        if (groups->has_idle || entry->name.length == 0)
            continue;
        struct group_clue clue = {profiler_groups_keep_text(groups, entry->name), NO_TEXT, UNKNOWN,
                                  UNKNOWN, UNKNOWN};
        profiler_groups_find(groups, &clue, NO_TEXT, LIBRARY_NCCL);
    }
    groups->has_idle = true;
}

static void forget_found(struct profiler_groups *groups)
{
    names_free(&groups->keys);
    VEC_FREE(groups->found);
    group_index_free(&groups->index);
    groups->listed_members = 0;
    groups->has_idle = groups->are_too_many = false;
}

void profiler_groups_forget(struct profiler_groups *groups)
{
    VEC_EACH (group, groups->summary->groups)
        group_free(group);
    groups->summary->groups.count = 0;
    forget_found(groups);
}

void profiler_groups_free(struct profiler_groups *groups)
{
    forget_config(groups);
    forget_found(groups);
    names_free(&groups->texts);
}
