#include "trace/inspector/inspector_times.h"

/* Up to v4.2 each line is stamped as it is written, so those of one dump differ a little. */
#define SAME_DUMP (150 * MICROSECOND)
/* NCCL announces the sends and receives of one kernel in a tight loop. */
#define SAME_LAUNCH (20 * MICROSECOND)

static int by_number(const void *a, const void *b)
{
    const struct inspector_record *left = a, *right = b;
    return left->comm != right->comm ? COMPARE(left->comm, right->comm)
           : left->op != right->op   ? COMPARE(left->op, right->op)
                                     : COMPARE(left->number, right->number);
}

static int by_dump(const void *a, const void *b)
{
    return COMPARE(((const struct inspector_record *)a)->dumped,
                   ((const struct inspector_record *)b)->dumped);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(inspector_start(a), inspector_start(b));
}

static int by_number_of_pointed(const void *a, const void *b)
{
    return by_number(*(struct inspector_record *const *)a, *(struct inspector_record *const *)b);
}

/* Keeps the order of the lines, which is all that tells that of different operations in a dump. */
static void drop_repeats_and_join_launches(struct inspector_rank *rank)
{
    VEC(struct inspector_record *) sorted = {0};
    int64_t last_issue = UNKNOWN;
    VEC_EACH (record, rank->records)
        VEC_PUSH(sorted, record);
    VEC_SORT(sorted, by_number_of_pointed);
    for (size_t i = 0; i < sorted.count; i++) {
        struct inspector_record *record = sorted.items[i], *before = i ? sorted.items[i - 1] : NULL;
        int64_t issued = record->issued;
        if (before && by_number(before, record) == 0)
            record->duration = -1;
        else if (before && record->op == OP_SEND_RECV && before->op == OP_SEND_RECV &&
                 before->comm == record->comm && issued != UNKNOWN && last_issue != UNKNOWN &&
                 abs64(issued - last_issue) <= SAME_LAUNCH && inspector_start(record) < before->end)
            record->issued = before->issued;
        last_issue = issued;
    }
    VEC_FREE(sorted);
    VEC_KEEP(record, rank->records, record->duration >= 0);
}

/* The lower quartile of the times between dumps, since an idle one writes nothing; 0 for one dump.
 */
static int64_t dump_interval(const struct inspector_rank *rank)
{
    int64_vec gaps = {0};
    for (size_t i = 1; i < rank->records.count; i++) {
        int64_t gap = rank->records.items[i].dumped - rank->records.items[i - 1].dumped;
        if (gap > SAME_DUMP)
            VEC_PUSH(gaps, gap);
    }
    sort64(gaps.items, gaps.count);
    int64_t interval = gaps.count ? gaps.items[gaps.count / 4] : 0;
    VEC_FREE(gaps);
    return interval;
}

/* The calls of one communicator in one dump ended in their order, within `span` before it. The
 * time that they leave free is spread evenly between them. */
static void spread(struct inspector_record *records, size_t count, int64_t span)
{
    int64_t busy = 0, end = records->dumped;
    for (size_t i = 1; i < count; i++)
        busy = min64(busy + records[i].duration, MAX_DURATION);
    int64_t pause = max64(span - busy - records->duration, 0) / (int64_t)count;
    for (size_t i = count; i--;) {
        records[i].end = end;
        records[i].flags |= CALL_END_IS_BOUND;
        /* Sends and receives can run side by side. */
        int64_t taken = pause + (records[i].op == OP_SEND_RECV ? 0 : records[i].duration);
        end = max64(end - taken, records->dumped - MAX_DURATION);
    }
}

static bool is_in_same_list(const struct inspector_record *before,
                            const struct inspector_record *record)
{
    return record->end == UNKNOWN && record->comm == before->comm &&
           record->dumped - before->dumped <= SAME_DUMP &&
           (record->op == OP_SEND_RECV) == (before->op == OP_SEND_RECV);
}

bool inspector_place_records(struct inspector_rank *rank)
{
    drop_repeats_and_join_launches(rank);
    VEC_SORT(rank->records, by_dump);
    struct inspector_record *records = rank->records.items;
    int64_t interval = dump_interval(rank), span = interval;
    for (size_t first = 0, end; first < rank->records.count; first = end) {
        int64_t gap = first ? records[first].dumped - records[first - 1].dumped : 0;
        span = gap > SAME_DUMP ? min64(gap, interval) : span;
        for (end = first + 1;
             end < rank->records.count && is_in_same_list(&records[end - 1], &records[end]);)
            end++;
        if (records[first].end == UNKNOWN)
            spread(records + first, end - first, span);
        else
            end = first + 1;
    }
    for (size_t i = 1; i < rank->records.count; i++)
        if (records[i].flags & CALL_END_IS_BOUND &&
            records[i].dumped - records[i - 1].dumped <= SAME_DUMP)
            records[i].flags |= CALL_ROUGH, records[i - 1].flags |= CALL_ROUGH;
    VEC_EACH (record, rank->records)
        if (record->issued == UNKNOWN || record->issued > inspector_start(record))
            record->issued = inspector_start(record);
    VEC_SORT(rank->records, by_start);
    return interval || rank->records.count < 2 || !(records->flags & CALL_END_IS_BOUND);
}
