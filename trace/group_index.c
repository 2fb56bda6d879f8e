#include "trace/group_index.h"

static struct text member_bytes(const struct group *group)
{
    return (struct text){(const char *)group->members.items, group->members.count * sizeof(int)};
}

bool groups_are_equal(const struct group *a, const struct group *b)
{
    return strcmp(a->name, b->name) == 0 && a->size == b->size &&
           text_equals(member_bytes(a), member_bytes(b));
}

void group_free(struct group *group)
{
    free(group->name);
    VEC_FREE(group->members);
}

/* The first group with that one's hash, which is `place` if there was none. */
static size_t first_alike(struct group_index *index, const struct group *group, size_t place)
{
    uint64_t hash =
        text_hash(member_bytes(group), text_hash(text_of(group->name), (uint64_t)group->size));
    size_t key = names_intern(&index->keys, (struct text){(const char *)&hash, sizeof hash});
    if (key == index->groups.count)
        VEC_PUSH(index->groups, place);
    return index->groups.items[key];
}

size_t group_index_add(struct group_index *index, struct rank_summary *summary, struct group group)
{
    for (; index->seen < summary->groups.count; index->seen++)
        first_alike(index, &summary->groups.items[index->seen], index->seen);
    VEC_SORT(group.members, compare_int);
    make_printable(group.name);
    size_t alike = first_alike(index, &group, summary->groups.count);
    if (alike == summary->groups.count || !groups_are_equal(&summary->groups.items[alike], &group))
        return VEC_PUSH(summary->groups, group);
    group_free(&group);
    return alike;
}

void group_index_free(struct group_index *index)
{
    names_free(&index->keys);
    VEC_FREE(index->groups);
    index->seen = 0;
}
