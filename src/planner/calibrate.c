/* Measuring a rank and its links. All ranks run each probe together, as they would a step. */
#include <math.h>
#include <time.h>

#include "base/memory.h"
#include "base/system.h"
#include "planner/hardware.h"
#include "runtime/buckets.h"

/* Messages are as large and as many as those of the gradients' rings. Each buffer is larger than
 * most caches. */
enum { IN_FLIGHT = 4, BUFFER_PIECES = 256 };

/* Other programs can only slow a probe, so the best of several counts. */
enum { TRIES = 3 };

typedef struct {
    const pleat_context *context;
    const comm *group; /* whose link is measured */
    float *from, *to;
    int64_t next_piece;
    double spare_seconds; /* that the rank could have computed for, between polls */
} bench;

typedef void probe(bench *b, int64_t count);

static double slowest(const bench *b, double seconds)
{
    int64_t nanoseconds = (int64_t)(1e9 * seconds) + 1;
    comm_all_reduce(&b->context->world, &nanoseconds, 1, MAX_INT64);
    return 1e-9 * (double)nanoseconds;
}

static double time_probe(bench *b, probe *run, int64_t count)
{
    slowest(b, 0);
    const double start = clock_seconds();
    run(b, count);
    return slowest(b, clock_seconds() - start);
}

/* Seconds for one item. The runs double until they are long enough, which also warms up, and the
 * better of two at that length counts. */
static double time_each(bench *b, probe *run, double seconds)
{
    int64_t count = IN_FLIGHT;
    double taken;
    while ((taken = time_probe(b, run, count)) < seconds / 4)
        count *= 2;
    return fmin(taken, time_probe(b, run, count)) / (double)count;
}

static void add_piece(const void *shared, int64_t item, int thread)
{
    const bench *b = shared;
    const int64_t at = (b->next_piece + item) % BUFFER_PIECES * PIECE_FLOATS;
    b->context->cpu.kernels->add(b->to + at, b->from + at, b->to + at, PIECE_FLOATS, false);
}

static void add_pieces(bench *b, int64_t count)
{
    for (; count > 0; count -= BUFFER_PIECES) {
        parallel_for(b->context->cpu.threads, min64(count, BUFFER_PIECES), add_piece, b);
        b->next_piece += min64(count, BUFFER_PIECES);
    }
}

static void start_shift(bench *b, int64_t floats, int tag, transfer pair[2])
{
    const comm *group = b->group;
    const int64_t at = b->next_piece++ % BUFFER_PIECES * PIECE_FLOATS;
    comm_receive(group, b->to + at, float_bytes(floats),
                 (group->rank + group->size - 1) % group->size, tag, &pair[0]);
    comm_send(group, b->from + at, float_bytes(floats), (group->rank + 1) % group->size, tag,
              &pair[1]);
}

static void shift_words(bench *b, int64_t count)
{
    for (transfer pair[2]; count > 0; count--) {
        start_shift(b, 1, 0, pair);
        comm_wait(&pair[0]);
        comm_wait(&pair[1]);
    }
}

static void shift_with_pauses(bench *b, int64_t count, double pause)
{
    transfer pairs[IN_FLIGHT][2] = {0};
    b->spare_seconds = 0;
    for (int64_t i = 0; i < count + IN_FLIGHT; i++) {
        transfer *pair = pairs[i % IN_FLIGHT];
        for (comm_poll(b->group->fabric); pair[0].running || pair[1].running;
             comm_poll(b->group->fabric)) {
            if (pause == 0)
                comm_wait(&pair[!pair[0].running]);
            const double start = clock_seconds();
            double now = start;
            while (now < start + pause)
                now = clock_seconds();
            b->spare_seconds += now - start;
        }
        if (i < count)
            start_shift(b, PIECE_FLOATS, (int)(i % IN_FLIGHT), pair);
    }
}

static void shift_pieces(bench *b, int64_t count)
{
    shift_with_pauses(b, count, 0);
}

/* As often as a rank that computes polls. */
static void shift_while_busy(bench *b, int64_t count)
{
    shift_with_pauses(b, count, 100e-6);
}

/* From the first rank to the last, while the others are silent. */
static void send_one_way(bench *b, int64_t count)
{
    const comm *group = b->group;
    const int last = group->size - 1;
    transfer pieces[IN_FLIGHT] = {0};
    for (int64_t i = 0; i < count + IN_FLIGHT; i++) {
        const int tag = (int)(i % IN_FLIGHT);
        const int64_t at = b->next_piece++ % BUFFER_PIECES * PIECE_FLOATS;
        comm_wait(&pieces[tag]);
        if (i < count && group->rank == 0)
            comm_send(group, b->from + at, float_bytes(PIECE_FLOATS), last, tag, &pieces[tag]);
        if (i < count && group->rank == last)
            comm_receive(group, b->to + at, float_bytes(PIECE_FLOATS), 0, tag, &pieces[tag]);
    }
}

/* At best, one rank gets the rate of all. */
static double measure_one_way(bench *b, double gbps, double seconds)
{
    const double alone =
        8e-9 * (double)float_bytes(PIECE_FLOATS) / time_each(b, send_one_way, seconds);
    return fmin(fmax(alone, gbps), gbps * b->group->size);
}

typedef struct {
    double gbps, latency_us, host_gbps, burst;
} link_figures;

static link_figures measure_link(bench *b, const comm *group, double seconds)
{
    const double piece_bytes = (double)float_bytes(PIECE_FLOATS);
    b->group = group;
    const double latency = time_each(b, shift_words, seconds / 8),
                 piece = time_each(b, shift_pieces, seconds / 2);

    const int64_t count = (int64_t)(seconds / 4 / TRIES / piece) + IN_FLIGHT;
    double host = piece;
    for (int i = 0; i < TRIES; i++) {
        slowest(b, 0);
        const double start = clock_seconds();
        shift_while_busy(b, count);
        host = fmin(host, slowest(b, clock_seconds() - start - b->spare_seconds) / (double)count);
    }

    /* A link that saves up its rate while it is idle beats that rate after a pause. */
    double early = 0;
    for (int i = 0; i < TRIES; i++) {
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(IN_FLIGHT * piece, 0.02))}, NULL);
        early = fmax(early, IN_FLIGHT - time_probe(b, shift_pieces, IN_FLIGHT) / piece);
    }
    return (link_figures){8e-9 * piece_bytes / piece, 1e6 * latency, 8e-9 * piece_bytes / host,
                          round(early * piece_bytes)};
}

static void fill(double *figure, double measured)
{
    *figure = *figure != 0 ? *figure : measured;
}

static void measure_links(bench *b, const comm *neighbours, double seconds, pleat_hardware *h)
{
    const comm *world = &b->context->world;
    const bool two_tiers = comm_all_same(world, neighbours->size) && neighbours->size > 1 &&
                           neighbours->size < world->size;
    const link_figures all = measure_link(b, world, seconds / (1 + two_tiers));
    if (h->link_gbps == 0) {
        fill(&h->host_gbps, all.host_gbps);
        fill(&h->link_burst, all.burst);
        fill(&h->one_way_gbps, measure_one_way(b, all.gbps, seconds / 2));
    }
    fill(&h->link_gbps, all.gbps);
    fill(&h->latency_us, all.latency_us);
    if (!two_tiers)
        return;
    const link_figures near = measure_link(b, neighbours, seconds / 2);
    h->node_ranks = h->node_ranks ? h->node_ranks : neighbours->size;
    fill(&h->node_gbps, near.gbps);
    fill(&h->node_latency_us, near.latency_us);
}

static void measure_all(bench *b, double seconds, pleat_hardware *h)
{
    const comm *world = &b->context->world;
    floats_zero(b->from, (int64_t)BUFFER_PIECES * PIECE_FLOATS);
    floats_zero(b->to, (int64_t)BUFFER_PIECES * PIECE_FLOATS);
    const double add = time_each(b, add_pieces, seconds / 4);
    double peak = 0;
    for (int i = 0; i < TRIES; i++)
        peak = fmax(peak, cpu_measure_peak(&b->context->cpu, VALUES_FP32, seconds / 8 / TRIES));
    peak = 1e12 / slowest(b, 1e12 / peak);
    /* The memory of this machine says nothing of a processor that the caller describes. */
    comm neighbours = comm_split(world, SAME_NODE);
    if (h->flops == 0) {
        h->runs_pleat = 1;
        h->flops = peak;
        fill(&h->memory_bandwidth, 3 * (double)float_bytes(PIECE_FLOATS) / add);
        h->memory = h->memory ? h->memory : machine_memory_bytes() / neighbours.size;
    }
    if (world->size > 1)
        measure_links(b, &neighbours, seconds / 2, h);
    comm_free(&neighbours);
    comm_broadcast(world, h, sizeof *h, 0);
}

pleat_status hardware_measure(const pleat_context *context, double seconds,
                              pleat_hardware *hardware, pleat_error *error)
{
    const int64_t floats = (int64_t)BUFFER_PIECES * PIECE_FLOATS;
    bench b = {.context = context, .from = floats_alloc(floats), .to = floats_alloc(floats)};
    const pleat_status status = comm_agree(
        &context->world,
        b.from && b.to ? PLEAT_OK : FAIL_MEMORY(error, float_bytes(2 * floats), "calibrating"),
        error);
    comm_broadcast(&context->world, &seconds, sizeof seconds, 0);
    if (status == PLEAT_OK)
        measure_all(&b, seconds, hardware);
    free(b.from);
    free(b.to);
    return status;
}
