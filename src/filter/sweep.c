/* The loop over sets of filters, volumes, bands and their planes. All ranks take the same number of
 * steps, even those with nothing to do in some, and agree at each on whether to go on. */
#include "base/memory.h"
#include "filter/array_source.h"
#include "filter/backend.h"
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
    int64_t set, volume, band;
    range planes;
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

static band_place place_now(const sweep *s, int rank)
{
    return (band_place){s->volume, s->planes,
                        part_of(filter_plan_strip(s->plan, rank), s->band, s->plan->band_rows)};
}

static int64_t result_stride(const filter_plan *plan)
{
    return filter_plan_result_stride(&plan->problem, plan->method.depth, plan->band_rows);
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

/* From its first pixel to its last. */
static int64_t input_bytes(const sweep *s, band_place at)
{
    const filter_problem *p = &s->plan->problem;
    const int64_t values = (range_size(at.planes) + p->t - 2) * s->in.plane_stride +
                           (range_size(at.rows) + p->r - 1) * s->in.row_stride;
    return range_size(at.rows) > 0 ? values * p->image.value_bytes : 0;
}

static pleat_status fill(sweep *s, band_place at, pleat_error *error)
{
    const raster *image = passes_image(&s->request->passes, &s->request->image);
    return range_size(at.rows) > 0 && !s->plan->reads_in_place
               ? band_fill(&s->in, image, at, s->device.cpu.threads, error)
               : PLEAT_OK;
}

/* Only rank 0 has an image that is in memory, and reading one cannot fail. */
static void hand_out_bands(sweep *s)
{
    const int rank = s->world->rank, step = s->plan->split.filter;
    for (int to = s->world->size - step; rank == 0 && to >= 0; to -= step) {
        fill(s, place_now(s, to), NULL);
        if (to > 0)
            send(s->world, s->in.values, input_bytes(s, place_now(s, to)), to, TAG_BAND);
    }
    if (rank > 0 && s->strip.rank == 0)
        receive(s->world, s->in.values, input_bytes(s, place_now(s, rank)), 0, TAG_BAND);
}

static int64_t offset_of(const sweep *s, int64_t filter, int64_t z, int64_t y)
{
    const filter_problem *p = &s->plan->problem;
    return sink_offset(&s->request->out, filter, problem_plane(p, s->volume, p->o, z), y);
}

static pleat_status compute(sweep *s, range filters, band_place at, pleat_error *error)
{
    const filter_problem *problem = &s->plan->problem;
    const padded_array array = {problem, &s->request->image, at.volume};
    const pixel_source source = source_of_array(&array);
    filter_block block = band_block(&s->in, at);
    block.source = &source;
    block.top = at.rows.first;
    block.out = s->results;
    block.out_row = problem->q;
    block.out_plane = block.rows * problem->q;
    int64_t filter_bytes = result_stride(s->plan);
    if (!s->results) {
        block.out =
            s->request->out.values + offset_of(s, filters.first, at.planes.first, at.rows.first);
        block.out_plane = problem->depth.step * problem->p * problem->q;
        filter_bytes = problem_result_planes(problem) * problem_plane_bytes(problem);
    }
    block.out_filter = filter_bytes / problem->image.value_bytes;
    block.past_cache =
        range_size(filters) * filter_bytes > MOST_CACHED_BYTES * s->device.cpu.threads;
    return s->backend->run(s->engine, &block, &s->record.met_outliers, error);
}

/* Moves the results of rank `from` to the file, or to rank 0. That waits for gathered results, and
 * so they move even after a failure, which `own` has. */
static void deliver(const sweep *s, int from, pleat_status *own, pleat_error *error)
{
    const filter_problem *problem = &s->plan->problem;
    const sink *out = &s->request->out;
    const range filters = filters_now(s, from), rows = place_now(s, from).rows;
    const int64_t bytes = range_size(rows) * problem->q * problem->image.value_bytes;
    const int64_t planes = range_size(s->planes);
    for (int64_t i = 0; bytes > 0 && i < range_size(filters) * planes; i++) {
        const int64_t offset =
            offset_of(s, filters.first + i / planes, s->planes.first + i % planes, rows.first);
        char *const values =
            s->results ? s->results + i / planes * result_stride(s->plan) + i % planes * bytes
                       : out->values + offset;
        if (from != s->world->rank)
            receive(s->world, values, bytes, from, TAG_RESULTS);
        if (sink_is_gathered(out) && s->world->rank > 0)
            send(s->world, values, bytes, 0, TAG_RESULTS);
        else if (s->results && *own == PLEAT_OK)
            *own = sink_write(out, offset, values, bytes, error);
    }
}

/* `own` is this rank's status since the last agreement. Returns what all ranks agreed on. */
static pleat_status take_step(sweep *s, pleat_status *own, pleat_error *error)
{
    const int rank = s->world->rank;
    const sink *out = &s->request->out;
    const range filters = filters_now(s, rank);
    const band_place at = place_now(s, rank);
    const bool from_file = s->request->image_path;
    if (*own == PLEAT_OK && from_file && s->strip.rank == 0)
        *own = fill(s, at, error);
    double begun = clock_seconds();
    TRY(comm_agree(s->world, *own, error));
    s->record.file_seconds += from_file ? clock_seconds() - begun : 0;

    if (!from_file)
        hand_out_bands(s);
    comm_broadcast(&s->strip, s->in.values, input_bytes(s, at), 0);
    if (range_size(filters) > 0 && range_size(at.rows) > 0)
        *own = compute(s, filters, at, error);

    begun = clock_seconds();
    deliver(s, rank, own, error);
    for (int from = 1; rank == 0 && sink_is_gathered(out) && from < s->world->size; from++)
        deliver(s, from, own, error);
    s->record.file_seconds += sink_is_in_memory(out) ? 0 : clock_seconds() - begun;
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
    const filter_block largest =
        band_block(&s->in, (band_place){0, {0, plan->method.depth}, {0, plan->band_rows}});
    return s->backend->create(&s->device, &plan->method, weights, count, &largest, &s->engine,
                              error);
}

static pleat_status take_steps(sweep *s, const double *weights, pleat_status own,
                               pleat_error *error)
{
    const filter_plan *plan = s->plan;
    const pleat_filter_options *options = s->request->options;
    const int64_t volumes = problem_volumes(&plan->problem),
                  slabs = ceil_div(plan->problem.o, plan->method.depth);
    const int64_t bands = ceil_div(range_size(filter_plan_strip(plan, 0)), plan->band_rows);
    const int64_t steps = ceil_div(range_size(filter_plan_filters(plan, 0)), plan->set_filters) *
                          volumes * bands * slabs;
    for (int64_t step = 0; step < steps; step++) {
        s->set = step / slabs / bands / volumes;
        s->volume = step / slabs / bands % volumes;
        s->band = step / slabs % bands;
        s->planes = block_range(step % slabs, plan->method.depth, plan->problem.o);
        if (own == PLEAT_OK && step % (slabs * bands * volumes) == 0)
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
    s->in.problem = &plan->problem;
    if (!plan->reads_in_place)
        TRY(band_create(&plan->problem, plan->method.depth, plan->band_rows, &s->in, error));
    if (sink_is_in_memory(&s->request->out) && s->world->rank == 0)
        return PLEAT_OK;
    const int64_t bytes = plan->set_filters * result_stride(plan);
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
