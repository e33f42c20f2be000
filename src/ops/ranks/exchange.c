#include "ops/ranks/exchange.h"

#include "base/memory.h"

typedef struct {
    const kernel_table *kernels;
    int64_t width, rows, task_rows; /* rows: of all images */
    box values;
    boxed_images from, to;
    bool add;
} move_job;

static float *row_start(const move_job *job, const boxed_images *in, int64_t index)
{
    const int64_t height = range_size(job->values.rows);
    const int64_t row = index / height * range_size(in->held.rows) + job->values.rows.first +
                        index % height - in->held.rows.first;
    return in->values + row * job->width * range_size(in->held.channels) +
           job->values.channels.first - in->held.channels.first;
}

static void move_rows(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const int64_t channels = range_size(job->values.channels),
                  from_pitch = range_size(job->from.held.channels),
                  to_pitch = range_size(job->to.held.channels);
    const bool dense = to_pitch == channels && from_pitch == channels;
    const int64_t runs = dense ? 1 : job->width, length = dense ? job->width * channels : channels;
    const range rows = block_range(item, job->task_rows, job->rows);
    for (int64_t row = rows.first; row < rows.end; row++) {
        const float *from = job->from.values ? row_start(job, &job->from, row) : NULL;
        float *to = row_start(job, &job->to, row);
        for (int64_t i = 0; i < runs; i++, to += to_pitch) {
            if (!from)
                floats_zero(to, length);
            else if (job->add)
                job->kernels->add(to, from + i * from_pitch, to, length, false);
            else
                floats_copy(to, from + i * from_pitch, length);
        }
    }
}

void box_move(const cpu_team *cpu, int64_t n, int64_t width, box b, boxed_images from,
              boxed_images to, bool add)
{
    enum { TASK_FLOATS = 32 * 1024 };
    if (box_area(b) == 0)
        return;
    const move_job job = {cpu->kernels,
                          width,
                          n * range_size(b.rows),
                          ceil_div(TASK_FLOATS, width * range_size(b.channels)),
                          b,
                          from,
                          to,
                          add};
    parallel_for(cpu->threads, ceil_div(job.rows, job.task_rows), move_rows, &job);
}

/* A piece that is all of a side's tensor needs no packing. */
static bool is_whole(const exchange_side *side, const exchange_piece *piece)
{
    return box_area(piece->values) == box_area(side->held);
}

static int64_t piece_floats(const exchange *e, const exchange_piece *piece)
{
    return box_area(piece->values) * e->width;
}

exchange exchange_create(const exchange_plan *plan, const cpu_team *cpu, int tag,
                         exchange_piece *room)
{
    const rank_split split = plan->grid->split;
    const int own = plan->grid->parts.rank, parts = plan->grid->parts.size;
    const spread *spreads[] = {&plan->from, &plan->to};
    exchange e = {.cpu = *cpu, .parts = &plan->grid->parts, .tag = tag, .width = plan->shape.w};
    for (int i = 0; i < 2; i++) {
        exchange_side *side = &e.sides[i];
        *side = (exchange_side){spread_box(spreads[i], plan->shape, split, own), room, 0};
        /* Each starts with a different neighbour, so that no rank gets all messages at once. */
        for (int distance = 1; distance < parts; distance++) {
            const int peer = (own + (i ? parts - distance : distance)) % parts;
            const box values =
                box_overlap(side->held, spread_box(spreads[!i], plan->shape, split, peer));
            if (box_area(values) == 0 ||
                !spread_serves(&plan->from, split, i ? peer : own, i ? own : peer))
                continue;
            side->pieces[side->count++] = (exchange_piece){.peer = peer, .values = values};
            e.scratch_floats += box_area(values) * e.width;
        }
        room += side->count;
    }
    return e;
}

void exchange_start(const exchange *e, const exchange_call *call)
{
    const bool backward = call->direction != EXCHANGE_VALUES;
    const exchange_side *out = &e->sides[backward], *in = &e->sides[!backward];
    const double start = clock_seconds();
    pleat_traffic *traffic = &e->parts->fabric->traffic;
    const double earlier = traffic->communicating_seconds;
    float *packed = call->scratch;
    for (exchange_piece *piece = in->pieces; piece < in->pieces + in->count; piece++) {
        const int64_t floats = call->n * piece_floats(e, piece);
        comm_receive(e->parts, packed, float_bytes(floats), piece->peer, e->tag, &piece->message);
        packed += floats;
    }
    for (exchange_piece *piece = out->pieces; piece < out->pieces + out->count; piece++) {
        const int64_t floats = call->n * piece_floats(e, piece);
        if (!is_whole(out, piece))
            box_move(&e->cpu, call->n, e->width, piece->values,
                     (boxed_images){(float *)call->source, out->held},
                     (boxed_images){packed, piece->values}, false);
        comm_send(e->parts, is_whole(out, piece) ? call->source : packed, float_bytes(floats),
                  piece->peer, e->tag, &piece->message);
        packed += floats;
    }
    traffic->communicating_seconds = earlier + clock_seconds() - start;
}

void exchange_finish(const exchange *e, const exchange_call *call)
{
    const bool backward = call->direction != EXCHANGE_VALUES;
    const exchange_side *out = &e->sides[backward], *in = &e->sides[!backward];
    const boxed_images result = {call->result, in->held};
    const box kept = box_overlap(out->held, in->held);
    pleat_traffic *traffic = &e->parts->fabric->traffic;
    const double start = clock_seconds(),
                 earlier = traffic->communicating_seconds + traffic->waiting_seconds;

    if (call->direction == EXCHANGE_GRADIENT && box_area(kept) < box_area(in->held))
        box_move(&e->cpu, call->n, e->width, in->held, (boxed_images){NULL, in->held}, result,
                 false);
    box_move(&e->cpu, call->n, e->width, kept, (boxed_images){(float *)call->source, out->held},
             result, call->direction == EXCHANGE_ADD_GRADIENT);
    float *packed = call->scratch;
    for (exchange_piece *piece = in->pieces; piece < in->pieces + in->count; piece++) {
        comm_wait(&piece->message);
        box_move(&e->cpu, call->n, e->width, piece->values, (boxed_images){packed, piece->values},
                 result, backward);
        packed += call->n * piece_floats(e, piece);
    }
    for (exchange_piece *piece = out->pieces; piece < out->pieces + out->count; piece++)
        comm_wait(&piece->message);
    traffic->communicating_seconds = earlier + clock_seconds() - start - traffic->waiting_seconds;
}
