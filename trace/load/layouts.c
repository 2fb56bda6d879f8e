#include "trace/load/layouts.h"

LAYOUT(interval, NUMBER(start), NUMBER(end));
LAYOUT(origin, NUMBER(process), NUMBER(has_steps), NUMBER(first_step), NUMBER(last_step),
       NUMBER(first_id), NUMBER(last_id));
LAYOUT(file_identity, NUMBER(rank), NUMBER(world_size), NUMBER(rank_is_assumed),
       NUMBER(is_starting), NUMBER(job_is_unique), STRING(job), STRING(launcher), NUMBER(part),
       NUMBER(created), NUMBER(hub), NUMBER(start), NUMBER(end));

/* Sources. */

LAYOUT(time_bounds, STRUCT(starts, interval), NUMBER(last_end), NUMBER(zero_is_missing),
       NUMBER(is_needed));
LAYOUT(overlap, NUMBER(event), NUMBER(extra_track), NUMBER(comes_early));
LAYOUT(overlaps, NUMBER(is_known), STRUCTS(list, overlap));
LAYOUT(trace_source, STRING(path), NUMBER(reader), NUMBER(is_known_sound), NUMBER(time_base),
       NUMBER(size), NUMBER(locality), STRUCT(times, time_bounds), STRUCT(overlaps, overlaps),
       NUMBER(process), STRINGS(earlier_parts), NUMBER(skips_parts), NUMBER(since), LOCAL(stored));

void trace_source_pack(struct pack *pack, struct trace_source *source)
{
    PACK(pack, trace_source, source);
}

/* Summaries. */

LAYOUT(group, STRING(name), NUMBERS(members), NUMBER(size), NUMBER(named), NUMBER(on_device),
       NUMBER(is_from_kernel_names), NUMBER(own_index), NUMBER(miscounted), NUMBER(last_order),
       NUMBER(last_entry), NUMBER(last_enqueued), NUMBER(has_messages));
LAYOUT(call, NUMBER(start), NUMBER(end), NUMBER(issued), NUMBER(bytes), NUMBER(sequence),
       NUMBER(step), NUMBER(group), UNION(root), NUMBER(op), NUMBER(flags), NUMBER(tag));
LAYOUT(step, NUMBER(number), NUMBER(start), NUMBER(end));
LAYOUT(probe, NUMBER(time), NUMBER(offset), NUMBER(error), NUMBER(hub));

LAYOUT(work, NUMBER(start), NUMBER(end), NUMBER(issued), NUMBER(is_copy));
LAYOUT(name_total, NUMBER(time), NUMBER(duration), NUMBER(log_size), NUMBER(name), NUMBER(count),
       NUMBER(sized));
LAYOUT(activity, NUMBER(granularity), STRUCTS(work, work), STRUCTS(copies, interval),
       STRUCTS(input, interval), STRUCTS(garbage_collection, interval),
       STRUCTS(device_waits, interval), NAMES(names), STRUCTS(totals, name_total));

LAYOUT(gpu_sample, NUMBER(time), NUMBER(sm_mhz), NUMBER(celsius), NUMBER(throttle));
LAYOUT(gpu, NUMBER(device), STRING(pci_address), STRING(uuid), STRING(model),
       STRUCTS(samples, gpu_sample));

LAYOUT(host_reading, NUMBER(time), ARRAY(values));
LAYOUT(frame, NUMBER(caller), NUMBER(file), NUMBER(function), NUMBER(line));
LAYOUT(stack_sample, NUMBER(start), NUMBER(end), NUMBER(frame), NUMBER(thread), NUMBER(flags));
LAYOUT(stacks, NAMES(names), STRUCTS(frames, frame), STRUCTS(samples, stack_sample));

LAYOUT(comm_patterns, ARRAY(list));
LAYOUT(summary_needs, NUMBER(skips_causes), NUMBER(is_literal), NUMBER(finds_overlaps),
       STRUCT(comm_kernels, comm_patterns), LOCAL(pieces));

LAYOUT(rank_summary, NUMBER(rank), NUMBER(world_size), STRING(host), STRING(affinity),
       STRING(ending), STRUCTS(sources, trace_source), NUMBER(event_count),
       STRUCT(window, interval), NUMBER(integrity), NUMBER(provides), STRUCT(origin, origin),
       STRUCTS(groups, group), STRUCTS(calls, call), STRUCTS(p2p, call), STRUCTS(steps, step),
       STRUCTS(probes, probe), STRUCTS(compute, interval), STRUCT(activity, activity),
       STRUCT(stacks, stacks), STRUCTS(unexplained, interval), STRUCTS(untraced, interval),
       STRUCTS(unsampled, interval), NUMBER(unsampled_silence), NUMBER(kernel_count),
       NUMBER(kernel_time), NUMBER(sums_communication), STRUCT(gpu, gpu),
       STRUCTS(host_readings, host_reading), STRUCT(final, final_state), STRUCT(history, history),
       NUMBERS(uncombined), STRUCT(needs, summary_needs), LOCAL(host_compute), LOCAL(host_stalls),
       LOCAL(phases), LOCAL(builder), LOCAL(zero_time_count));

/* Operator tables. */

LAYOUT(op_row, STRING(name), STRING(shapes), STRING(stack), NUMBER(on_device),
       NUMBER(is_annotation), NUMBER(is_async), ARRAY(values));
LAYOUT(op_table, STRING(title), STRING(path), NUMBER(rank), NUMBER(is_from_text),
       NUMBER(self_cpu_total), NUMBER(self_device_total), STRUCTS(rows, op_row), NUMBER(steps),
       NUMBER(is_from_mixed_jobs), NUMBER(local_rank), NUMBER(node), NUMBER(world_size),
       STRUCT(window, interval), STRUCT(origin, origin));

struct op_table_list {
    op_table_vec tables;
};
LAYOUT(op_table_list, STRUCTS(tables, op_table));

void op_tables_pack(struct pack *pack, op_table_vec *tables)
{
    struct op_table_list list = {*tables};
    PACK(pack, op_table_list, &list);
    *tables = list.tables;
}
