/* Gathering the results that are in doubt into pieces that are worth a run of direct convolution:
 * boxes of pixels, or batches of lone ones. */
#include "base/memory.h"
#include "base/random.h"
#include "conv/ending.h"
#include "conv/guard/internal.h"
#include "conv/guard/tiles.h"

enum { STRIPS_TOGETHER = 64, MOST_BOXES = 8 };

/* Lone pixels go together as a batch of tiny images, each one window with one result. */
typedef struct {
    int64_t count, pixels[MOST_WINDOWS]; /* counted through all images */
} window_batch;

/* The scratch is direct convolution's, then the verdicts, then room for any one of the steps. */
static int64_t room_offset(const conv_plan *plan)
{
    const int64_t verdicts = min64(STRIPS_TOGETHER, plan->whole.geometry.n * image_strips(plan));
    return exact_floats(plan) +
           round_up(verdicts * (int64_t)(sizeof(strip_verdict) / sizeof(float)), LINE);
}

int64_t redo_doubtful_scratch(const conv_plan *plan)
{
    const conv_task *task = &plan->whole;
    return room_offset(plan) +
           max64(plan->cpu.threads * judge_strips_scratch(plan),
                 windows_together(task) * (window_floats(task) + result_side(task).channels));
}

typedef struct {
    const fallback *f;
    const window_batch *batch;
    float *windows, *results;
} window_job;

static void gather_window(const void *shared, int64_t index, int thread)
{
    const window_job *job = shared;
    const conv_task *task = &job->f->plan->whole;
    const int64_t channels = source_side(task).channels, taps = geometry_taps(&task->geometry);
    const side_steps steps = steps_of_side(source_side(task), task->layout);
    const result_window w = window_of(task, job->batch->pixels[index]);
    const float *image = call_source(task, job->f->call) + w.image * steps.image;
    const span *cols = &w.spans[AXIS_W];
    float *window = job->windows + index * window_floats(task);
    if (window_lines(&w) * cols->taps < taps)
        floats_zero(window, window_floats(task));
    for (int64_t i = 0; i < window_lines(&w); i++) {
        const window_line line = line_of_window(&task->geometry, &w, i, steps.along);
        for (int64_t j = 0; j < cols->taps; j++) {
            const int64_t tap = line.tap + j * cols->tap_step;
            copy_spaced(window + (is_grad_input(task) ? taps - 1 - tap : tap) * channels, 1,
                        image + line.source + j * cols->src_tap * steps.along[AXIS_W],
                        steps.channel, channels);
        }
    }
}

static void redo_windows(fallback *f, window_batch *batch)
{
    const conv_task *task = &f->plan->whole;
    if (batch->count == 0)
        return;
    float *windows = f->scratch + room_offset(f->plan);
    const window_job job = {f, batch, windows, windows + batch->count * window_floats(task)};
    parallel_for(f->plan->cpu.threads, batch->count, gather_window, &job);
    exact_windows(f, batch->count, windows, job.results);
    const tensor_side to = result_side(task);
    const side_steps steps = steps_of_side(to, task->layout);
    for (int64_t i = 0; i < batch->count; i++) {
        float *pixel = call_result(task, f->call) +
                       batch->pixels[i] / side_pixels(to) * steps.image +
                       batch->pixels[i] % side_pixels(to) * steps.along[AXIS_W];
        copy_spaced(pixel, steps.channel, job.results + i * to.channels, 1, to.channels);
        end_run_of_pixels(f->plan, f->call, pixel, 1);
    }
    batch->count = 0;
}

/* What waits to be redone. */
typedef struct {
    int count;
    result_box boxes[MOST_BOXES];
    window_batch windows;
} backlog;

static void redo_boxes(fallback *f, backlog *waiting)
{
    for (int i = 0; i < waiting->count; i++)
        redo_box(f, &waiting->boxes[i]);
    waiting->count = 0;
}

/* Adds `next` to a box, if it continues that along one axis and is the same along the others. */
static bool extend_box(result_box *box, const result_box *next)
{
    int differing = 0, along = 0;
    for (int axis = 0; axis < BOX_AXES; axis++) {
        if (memcmp(&box->along[axis], &next->along[axis], sizeof(range)) != 0) {
            differing++;
            along = axis;
        }
    }
    if (differing != 1 || box->along[along].end != next->along[along].first)
        return false;
    box->along[along].end = next->along[along].end;
    return true;
}

/* Strips join into planes, those into images, and those into runs of images. */
static void add_box(fallback *f, backlog *waiting, const result_box *box)
{
    if (waiting->count == MOST_BOXES)
        redo_boxes(f, waiting);
    result_box *boxes = waiting->boxes;
    boxes[waiting->count++] = *box;
    while (waiting->count > 1 && extend_box(&boxes[waiting->count - 2], &boxes[waiting->count - 1]))
        waiting->count--;
}

/* What a lone pixel costs, in pixels of a box. In a strided input gradient it has all the taps. */
static int64_t window_price(const conv_task *task)
{
    int64_t price = task->layout == LAYOUT_NCHW ? 3 : 2;
    for (int axis = 0; is_grad_input(task) && axis < SPATIAL_AXES; axis++)
        price *= min64(task->geometry.axes[axis].stride, LISTED_PIXELS);
    return price;
}

static void take_verdict(fallback *f, const strip_verdict *verdict, backlog *waiting)
{
    const conv_task *task = &f->plan->whole;
    const int64_t together = windows_together(task);
    if (verdict->count > LISTED_PIXELS || together == 0 ||
        window_price(task) * verdict->count > box_pixels(&verdict->box)) {
        add_box(f, waiting, &verdict->box);
        return;
    }
    for (int64_t i = 0; i < verdict->count; i++) {
        waiting->windows.pixels[waiting->windows.count++] = verdict->pixels[i];
        if (waiting->windows.count == together)
            redo_windows(f, &waiting->windows);
    }
}

void redo_doubtful(fallback *f, const correlation_check *check)
{
    const int64_t strips = f->call->n * image_strips(f->plan);
    strip_verdict *verdicts = (strip_verdict *)(f->scratch + exact_floats(f->plan));
    backlog waiting = {0};
    for (int64_t block = 0; block * STRIPS_TOGETHER < strips; block++) {
        const range some = block_range(block, STRIPS_TOGETHER, strips);
        judge_strips(check, some, verdicts, f->scratch + room_offset(f->plan));
        for (int64_t i = 0; i < range_size(some); i++)
            if (verdicts[i].count > 0)
                take_verdict(f, &verdicts[i], &waiting);
    }
    redo_boxes(f, &waiting);
    redo_windows(f, &waiting.windows);
}

double sampled_redoing(const fallback *f, const correlation_check *check)
{
    enum { SAMPLE = 12 };
    const conv_task *task = &f->plan->whole;
    const int64_t each = image_strips(f->plan);
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    int64_t pixels = 0;
    for (int i = 0; i < SAMPLE; i++) {
        const int64_t strip = rng_below(&r, f->call->n * each);
        strip_verdict verdict;
        judge_strips(check, (range){strip, strip + 1}, &verdict, f->scratch + room_offset(f->plan));
        if (verdict.count > 0)
            pixels += min64(window_price(task) * verdict.count, box_pixels(&verdict.box));
    }
    return (double)(pixels * each) / (double)(SAMPLE * side_pixels(result_side(task)));
}
