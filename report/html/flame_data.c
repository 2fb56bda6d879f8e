#include "report/html/flame_data.h"

#include <math.h>

#include "report/json/json_fields.h"
#include "report/prose/site_text.h"
#include "trace/code_owner.h"

#define NARROWEST 0.005 /* of the whole; anything less would be under a few pixels wide */
#define MAX_BOXES 2000

/* By frame, with the whole tree at NO_FRAME: its time with all that it calls. The caller frees it.
 */
static struct tally *inclusive_times(const struct call_tree *tree)
{
    struct tally *times = xcalloc(tree->self.count + 1, sizeof *times);
    for (uint32_t frame = (uint32_t)tree->self.count; frame; frame--) {
        tally_add(&times[frame], &tree->self.items[frame - 1]);
        tally_add(&times[stacks_frame(&tree->stacks, frame)->caller], &times[frame]);
    }
    return times;
}

static bool is_users(const struct stacks *stacks, uint32_t frame)
{
    return frame && code_owner_of(stacks_location(stacks, frame).file) == OWNER_USER;
}

static bool is_same_line(const struct stacks *stacks, uint32_t a, uint32_t b)
{
    const struct frame *left = stacks_frame(stacks, a), *right = b ? stacks_frame(stacks, b) : NULL;
    return right && left->file == right->file && left->function == right->function &&
           left->line == right->line;
}

static void add_boxes(cJSON *list, const struct where *where, const struct tally *times)
{
    const struct stacks *stacks = &where->tree.stacks;
    /* By frame: its box, or that of the caller that stands for it; counted from 1. */
    size_t *boxes = xcalloc(stacks->frames.count + 1, sizeof *boxes), count = 0;
    for (uint32_t frame = 1; frame <= stacks->frames.count; frame++) {
        uint32_t caller = stacks_frame(stacks, frame)->caller;
        double own = times[frame].time[SIDE_OWN];
        /* A library's frame that is all of the one above it adds only height. */
        bool repeats = caller && !is_users(stacks, frame) && !is_users(stacks, caller) &&
                       own > (1 - NARROWEST) * times[caller].time[SIDE_OWN];
        boxes[frame] = boxes[caller];
        if (repeats || count == MAX_BOXES || own < NARROWEST * times->time[SIDE_OWN])
            continue;
        struct location location = stacks_location(stacks, frame);
        cJSON *box = add_entry(list);
        boxes[frame] = ++count;
        add_int(box, "caller", (int64_t)boxes[caller]);
        add_text(box, "name", site_text_frame(location));
        add_text(box, "file", xstrndup(location.file.bytes, location.file.length));
        add_int(box, "own_ns", to_time(own));
        add_int(box, "usual_ns", to_time(times[frame].time[SIDE_USUAL]));
        cJSON_AddBoolToObject(box, "is_users", is_users(stacks, frame));
        cJSON_AddBoolToObject(box, "is_named", is_same_line(stacks, frame, where->frame));
    }
    free(boxes);
}

void flame_data_add(cJSON *entry, const struct analysis *analysis, const struct finding *finding)
{
    const struct where *where = &finding_site(finding, 0)->where;
    if (where->outcome < WHERE_SPREAD || where->tree.all.time[SIDE_OWN] < 1) {
        cJSON_AddNullToObject(entry, "flame");
        return;
    }
    cJSON *flame = cJSON_AddObjectToObject(entry, "flame");
    struct tally *times = inclusive_times(&where->tree);
    add_text(flame, "own_side", site_text_side(analysis, finding, 0, SIDE_OWN));
    add_text(flame, "usual_side",
             where->is_compared ? site_text_side(analysis, finding, 0, SIDE_USUAL) : NULL);
    add_int(flame, "own_ns", to_time(times->time[SIDE_OWN]));
    add_int(flame, "usual_ns", to_time(times->time[SIDE_USUAL]));
    add_int(flame, "samples", llround(times->samples[SIDE_OWN]));
    add_boxes(cJSON_AddArrayToObject(flame, "boxes"), where, times);
    free(times);
}
