/* The loop over sets of filters, planes and bands. All ranks take the same number of steps, even
 * those with nothing to do in some, and agree at each on whether to go on. */
#include "base/memory.h"
#include "filter/backend.h"
#include "filter/band.h"
#include "filter/run.h"

enum { TAG_BAND = 1, TAG_RESULTS };
/* For each thread. Results beyond this would only push the image and the tiles out of cache. */
#define MOST_CACHED_BYTES (2 * MIB)

typedef struct {
    const filter_request *request;
    const filter_plan *plan;
    const comm *world;
    comm strip; /* the ranks that share these rows; the first of them reads */
    compute_device device;
    const filter_backend *backend;
    band in;
    char *results; /* of one band; NULL where they go straight to their place */
    void *engine;  /* the back end's */
    int64_t set, plane, band;
    sweep_record record;
} sweep;

static range part_of(range all, int64_t index, int64_t size)
{
    const int64_t first = min64(all.first + index * size, all.end);
    return (range){first, min64(first + size, all.end)};
}

static range filters_now(const sweep *s, int rank)
{
    return part_of(filter_plan_filters(s->plan, rank), s->set, s->plan->set_filters);
}

static range rows_now(const sweep *s, int rank)
{
    return part_of(filter_plan_strip(s->plan, rank), s->band, s->plan->band_rows);
}

static void send(const comm *group, const void *bytes, int64_t size, int to, int tag)
{
    transfer t;
    comm_send(group, bytes, size, to, tag, &t);
    comm_wait(&t);
}

static void receive(const comm *group, void *bytes, int64_t size, int from, int tag)
{
    transfer t;
    comm_receive(group, bytes, size, from, tag, &t);
    comm_wait(&t);
}

static int64_t input_bytes(const sweep *s, range rows)
{
    return range_size(rows) > 0 ? band_bytes(&s->plan->problem, range_size(rows)) : 0;
}

static pleat_status fill(sweep *s, range rows, pleat_error *error)
{
    return range_size(rows) > 0
               ? band_fill(&s->in, &s->request->image, s->plane, rows, s->device.cpu.threads, error)
               : PLEAT_OK;
}

/* Only rank 0 has an image that is in memory, and reading one cannot fail. */
static void hand_out_bands(sweep *s)
{
    const int rank = s->world->rank, step = s->plan->split.filter;
    for (int to = s->world->size - step; rank == 0 && to >= 0; to -= step) {
        fill(s, rows_now(s, to), NULL);
        if (to > 0)
            send(s->world, s->in.values, input_bytes(s, rows_now(s, to)), to, TAG_BAND);
    }
    if (rank > 0 && s->strip.rank == 0)
        receive(s->world, s->in.values, input_bytes(s, rows_now(s, rank)), 0, TAG_BAND);
}

static pleat_status compute(sweep *s, range filters, range rows, pleat_error *error)
{
    const filter_problem *problem = &s->plan->problem;
    const sink *out = &s->request->out;
    filter_block block = {s->in.values, s->results,       range_size(rows),
                          problem->q,   s->in.row_stride, .out_row = problem->q};
    int64_t filter_bytes = filter_plan_result_stride(problem, s->plan->band_rows);
    if (!s->results) {
        block.out = out->values + sink_offset(out, filters.first, s->plane, rows.first);
        filter_bytes = raster_planes(&problem->image) * problem_plane_bytes(problem);
    }
    block.out_filter = filter_bytes / problem->image.value_bytes;
    block.past_cache =
        range_size(filters) * filter_bytes > MOST_CACHED_BYTES * s->device.cpu.threads;
    return s->backend->run(s->engine, &block, &s->record.met_outliers, error);
}

/* Moves the results of rank `from` to the file, or to rank 0. */
static pleat_status deliver(const sweep *s, int from, pleat_error *error)
{
    const filter_problem *problem = &s->plan->problem;
    const sink *out = &s->request->out;
    const range filters = filters_now(s, from), rows = rows_now(s, from);
    const int64_t bytes = range_size(rows) * problem->q * problem->image.value_bytes;
    const int64_t stride = filter_plan_result_stride(problem, s->plan->band_rows);
    for (int64_t i = 0; bytes > 0 && i < range_size(filters); i++) {
        const int64_t offset = sink_offset(out, filters.first + i, s->plane, rows.first);
        if (!sink_is_gathered(out))
            TRY(shared_file_write(&out->file, offset, s->results + i * stride, bytes, error));
        else if (s->world->rank > 0)
            send(s->world, s->results + i * stride, bytes, 0, TAG_RESULTS);
        else
            receive(s->world, out->values + offset, bytes, from, TAG_RESULTS);
    }
    return PLEAT_OK;
}

/* `own` is this rank's status since the last agreement. Returns what all ranks agreed on. */
static pleat_status take_step(sweep *s, pleat_status *own, pleat_error *error)
{
    const int rank = s->world->rank;
    const range filters = filters_now(s, rank), rows = rows_now(s, rank);
    const bool from_file = s->request->image_path, gathered = sink_is_gathered(&s->request->out);
    if (*own == PLEAT_OK && from_file && s->strip.rank == 0)
        *own = fill(s, rows, error);
    double begun = clock_seconds();
    TRY(comm_agree(s->world, *own, error));
    s->record.file_seconds += from_file ? clock_seconds() - begun : 0;

    if (!from_file)
        hand_out_bands(s);
    comm_broadcast(&s->strip, s->in.values, input_bytes(s, rows), 0);
    if (range_size(filters) > 0 && range_size(rows) > 0)
        *own = compute(s, filters, rows, error);

    begun = clock_seconds();
    /* Rank 0 waits for gathered results, even from a rank whose device has failed. */
    if (s->results && gathered)
        deliver(s, rank, error);
    else if (s->results && *own == PLEAT_OK)
        *own = deliver(s, rank, error);
    for (int from = 1; !s->results && from < s->world->size; from++)
        deliver(s, from, error);
    s->record.file_seconds += gathered ? 0 : clock_seconds() - begun;
    return PLEAT_OK;
}

static pleat_status prepare_set(sweep *s, const double *weights, pleat_error *error)
{
    const filter_plan *plan = s->plan;
    const int64_t count = range_size(filters_now(s, s->world->rank));
    s->backend->destroy(s->engine);
    s->engine = NULL;
    if (count == 0)
        return PLEAT_OK;
    weights += s->set * plan->set_filters * method_weights(&plan->method);
    const filter_block largest = {
        .rows = plan->band_rows, .cols = plan->problem.q, .in_row = s->in.row_stride};
    return s->backend->create(&s->device, &plan->method, weights, count, &largest, &s->engine,
                              error);
}

static pleat_status take_steps(sweep *s, const double *weights, pleat_status own,
                               pleat_error *error)
{
    const filter_plan *plan = s->plan;
    const pleat_filter_options *options = s->request->options;
    const int64_t planes = raster_planes(&plan->problem.image);
    const int64_t bands = ceil_div(range_size(filter_plan_strip(plan, 0)), plan->band_rows);
    const int64_t steps =
        ceil_div(range_size(filter_plan_filters(plan, 0)), plan->set_filters) * planes * bands;
    for (int64_t step = 0; step < steps; step++) {
        s->set = step / bands / planes;
        s->plane = step / bands % planes;
        s->band = step % bands;
        if (own == PLEAT_OK && s->plane == 0 && s->band == 0)
            own = prepare_set(s, weights, error);
        TRY(take_step(s, &own, error));
        if (own == PLEAT_OK && options->progress &&
            options->progress(options->user, (double)(step + 1) / (double)steps))
            own = FAIL(error, PLEAT_ERROR_STOPPED, "filtering was stopped");
    }
    const double begun = clock_seconds();
    own = comm_agree(s->world, own, error);
    s->record.file_seconds += s->request->image_path ? clock_seconds() - begun : 0;
    return own;
}

static pleat_status allocate(sweep *s, pleat_error *error)
{
    const filter_plan *plan = s->plan;
    TRY(band_create(&plan->problem, plan->band_rows, &s->in, error));
    if (sink_is_gathered(&s->request->out) && s->world->rank == 0)
        return PLEAT_OK;
    const int64_t bytes =
        plan->set_filters * filter_plan_result_stride(&plan->problem, plan->band_rows);
    s->results = memory_alloc(bytes);
    return s->results ? PLEAT_OK : FAIL_MEMORY(error, bytes, "a band of the result");
}

pleat_status filter_sweep(const filter_request *request, const filter_plan *plan,
                          const double *weights, sweep_record *record, pleat_error *error)
{
    const comm *world = &request->context->world;
    sweep s = {request, plan, world, comm_split(world, world->rank / plan->split.filter),
               .device = context_device(request->context)};
    s.backend = filter_backend_of(&s.device);
    s.device.cpu.threads = (int)min64(s.device.cpu.threads, plan->threads);
    const pleat_status status = take_steps(&s, weights, allocate(&s, error), error);
    *record = s.record;
    record->file_seconds += s.in.file_seconds;
    s.backend->destroy(s.engine);
    free(s.results);
    free(s.in.values);
    comm_free(&s.strip);
    return status;
}
