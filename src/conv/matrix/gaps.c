/* The pixels of dx that no window reaches get only the bias. In NCHW they share their cache lines
 * with the others, so whole rows are filled, before the product. */
#include "base/memory.h"
#include "conv/matrix/matrix.h"

static bool is_reached(const conv_axis *a, int64_t input)
{
    return input / a->stride < a->out && input % a->stride < a->taps;
}

int64_t gap_values(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    return is_grad_input(task)
               ? g->n * geometry_x_size(g) - geometry_outputs(g) * g->c * geometry_taps(g)
               : 0;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    int64_t lines, lines_of_task; /* rows of pixels, or in NCHW a sample's channels */
} gap_job;

static void fill_pixels(const gap_job *job, float *to, int64_t pixels)
{
    const conv_task *task = &job->plan->task;
    const int64_t channels = task->geometry.c;
    if (!job->call->bias) {
        floats_zero(to, pixels * channels);
        return;
    }
    for (int64_t i = 0; i < pixels; i++)
        floats_copy(to + i * channels, job->call->bias, channels);
    if (task->relu)
        job->plan->cpu.kernels->activate(ACTIVATION_RELU, NO_SETTINGS, to, to, pixels * channels);
}

static void fill_row(const gap_job *job, int64_t line)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const conv_axis *a = &g->cols;
    float *row = job->call->dx + line * a->in * g->c;
    const bool reached = is_reached(&g->rows, line % g->rows.in) &&
                         is_reached(&g->planes, line / g->rows.in % g->planes.in);
    int64_t col = 0;
    for (int64_t i = 0; reached && i < a->out; i++) {
        if (col < i * a->stride)
            fill_pixels(job, row + col * g->c, i * a->stride - col);
        col = i * a->stride + a->taps;
    }
    fill_pixels(job, row + col * g->c, a->in - col);
}

static void fill_channel(const gap_job *job, int64_t line)
{
    const conv_task *task = &job->plan->task;
    const int64_t pixels = side_pixels(x_side(&task->geometry));
    const float bias = job->call->bias ? job->call->bias[line % task->geometry.c] : 0;
    float *to = job->call->dx + line * pixels;
    floats_zero(to, pixels);
    if (bias != 0 && !(task->relu && bias < 0))
        job->plan->cpu.kernels->scale_floats(to, 1, bias, to, pixels);
}

static void fill_lines(const void *shared, int64_t item, int thread)
{
    const gap_job *job = shared;
    const range lines = block_range(item, job->lines_of_task, job->lines);
    for (int64_t line = lines.first; line < lines.end; line++)
        (job->plan->task.layout == LAYOUT_NCHW ? fill_channel : fill_row)(job, line);
}

void fill_gaps(const conv_plan *plan, const conv_call *call)
{
    enum { TASK_FLOATS = 1 << 15 };
    const conv_geometry *g = &plan->task.geometry;
    if (gap_values(&plan->task) == 0)
        return;
    const int64_t of_image = plan->task.layout == LAYOUT_NCHW ? g->c : g->planes.in * g->rows.in;
    const gap_job job = {plan, call, call->n * of_image,
                         ceil_div(TASK_FLOATS, geometry_x_size(g) / of_image)};
    parallel_for(plan->cpu.threads, ceil_div(job.lines, job.lines_of_task), fill_lines, &job);
}
