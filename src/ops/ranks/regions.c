#include "ops/ranks/regions.h"

#include "base/memory.h"

/* A line is the pixels along the last axis. */
typedef struct {
    const kernel_table *kernels;
    int64_t lines, task_lines; /* of all samples, and of one task */
    tensor_region moved;
    region_array from, to; /* with no values in `from`, zeros */
    region_move_kind kind;
} move_job;

static float *line_start(const move_job *job, const region_array *in, int64_t line)
{
    const tensor_region *moved = &job->moved, *held = &in->held;
    int64_t offset = moved->channels.first - held->channels.first,
            step = range_size(held->channels);
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        const int64_t count = axis == AXIS_W ? 1 : range_size(moved->axes[axis]);
        offset += (moved->axes[axis].first + line % count - held->axes[axis].first) * step;
        step *= range_size(held->axes[axis]);
        line /= count;
    }
    return in->values + line * step + offset;
}

static void move_lines(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const int64_t channels = range_size(job->moved.channels),
                  width = range_size(job->moved.axes[AXIS_W]),
                  from_pitch = range_size(job->from.held.channels),
                  to_pitch = range_size(job->to.held.channels);
    const bool dense = to_pitch == channels && from_pitch == channels;
    const int64_t runs = dense ? 1 : width, length = dense ? width * channels : channels;
    const range lines = block_range(item, job->task_lines, job->lines);
    for (int64_t line = lines.first; line < lines.end; line++) {
        const float *from = job->from.values ? line_start(job, &job->from, line) : NULL;
        float *to = line_start(job, &job->to, line);
        for (int64_t i = 0; i < runs; i++, to += to_pitch) {
            if (!from)
                floats_zero(to, length);
            else if (job->kind == REGION_ADD)
                job->kernels->add(to, from + i * from_pitch, to, length, false);
            else
                floats_copy(to, from + i * from_pitch, length);
        }
    }
}

void region_move(const cpu_team *cpu, int64_t samples, tensor_region moved, region_array from,
                 region_array to, region_move_kind kind)
{
    enum { TASK_FLOATS = 32 * 1024 };
    if (region_values(moved) == 0)
        return;
    const int64_t line_floats = range_size(moved.axes[AXIS_W]) * range_size(moved.channels);
    const move_job job = {cpu->kernels,
                          samples * (region_values(moved) / line_floats),
                          ceil_div(TASK_FLOATS, line_floats),
                          moved,
                          from,
                          to,
                          kind};
    parallel_for(cpu->threads, ceil_div(job.lines, job.task_lines), move_lines, &job);
}

void region_zero(const cpu_team *cpu, int64_t samples, tensor_region zeroed, region_array in)
{
    region_move(cpu, samples, zeroed, (region_array){NULL, in.held}, in, REGION_COPY);
}
