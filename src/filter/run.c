#include "filter/run.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "filter/fit.h"

enum { TAG_FILTERS = 3 };

typedef struct {
    filter_request *request;
    const comm *world;
    /* Rank 0 makes these, and sends them to the others. */
    struct {
        filter_plan plan;
        filter_problem whole;  /* of which the plan may have only the last pass */
        int64_t factors_bytes; /* of the bank, if it takes passes; else 0 */
        bool reversed_axes;
    } agreed;
    pleat_filter_bank *fitted; /* in place of the caller's bank, or NULL */
    double *weights; /* this rank's filters as the method takes them, flipped if they are to be */
    double compute_seconds;
    sweep_record record;
} job;

static void name_algorithm(const job *j, char *name, size_t size)
{
    const filter_method passes = {.algorithm = FILTER_SEPARABLE};
    method_name(j->agreed.factors_bytes ? &passes : &j->agreed.plan.method, name, size);
}

static void explain(const job *j)
{
    const pleat_context *context = j->request->context;
    const filter_plan *plan = &j->agreed.plan;
    const raster_shape *in = &plan->problem.image;
    int idle = 0;
    for (int rank = 0; rank < j->world->size; rank++)
        idle += !range_size(filter_plan_filters(plan, rank)) ||
                !range_size(filter_plan_strip(plan, rank));
    if (idle > 0)
        context_notice(context, "%d of %d ranks have nothing to do: there are too few %s", idle,
                       j->world->size,
                       plan->problem.k < plan->split.filter ? "filters"
                       : plan->strip_unit > 1               ? "rows of tiles"
                                                            : "rows");
    char name[32];
    name_algorithm(j, name, sizeof name);
    if (context->verbose)
        context_notice(
            context, "%s in fp%d on %d threads, %" PRId64 " filters and %" PRId64 " rows at a time",
            name, 8 * in->value_bytes, plan->threads, plan->set_filters, plan->band_rows);
    if (context->verbose && plan->problem.depth.index >= 0)
        context_notice(context, "in 3-D, %" PRId64 " planes at a time", plan->method.depth);
}

static pleat_status open_image(filter_request *r, pleat_error *error)
{
    return raster_open_part(r->image_path, (pleat_channel_order)r->options->channel_order,
                            r->options->hdu, &r->image, error);
}

static pleat_status create_passes(filter_request *r, pleat_error *error)
{
    return passes_create(&r->context->cpu, &r->image, r->bank, r->options, &r->passes, error);
}

static const pleat_filter_bank *last_bank(const filter_request *r)
{
    return r->passes.last ? r->passes.last : r->bank;
}

static pleat_status make_plan(job *j, int threads, pleat_error *error)
{
    filter_request *r = j->request;
    if (r->image_path)
        TRY(open_image(r, error));
    const double begun = clock_seconds();
    TRY(bank_fit(r->bank, &r->image, r->options, &j->fitted, error));
    const bool doubtful = r->image_path && bank_could_be_3d(r->bank, &r->image, r->options);
    r->bank = j->fitted ? j->fitted : r->bank;
    TRY(problem_of(&r->image.shape, r->bank, r->options, &j->agreed.whole, error));
    j->agreed.reversed_axes = has_reversed_axes(&r->image, r->options);
    pleat_filter_options options = *r->options;
    if (takes_passes(r->bank, r->options)) {
        TRY(create_passes(r, error));
        j->agreed.factors_bytes = bank_bytes(r->bank);
        options.algo = "direct";
    }
    TRY(filter_plan_create(r->context, threads, passes_image(&r->passes, &r->image), !r->image_path,
                           last_bank(r), &options, &j->agreed.plan, error));
    j->compute_seconds += clock_seconds() - begun;
    if (doubtful)
        context_notice(r->context,
                       "each of %" PRId64 " kernels filters each plane; pass --dims 3 if they are "
                       "one 3-D kernel, or --dims 2 if not",
                       r->bank->k);
    explain(j);
    return PLEAT_OK;
}

/* The first rank of every other strip reads the file too. */
static bool reads_too(const job *j)
{
    return j->request->image_path && j->world->rank > 0 &&
           j->world->rank % j->agreed.plan.split.filter == 0;
}

static pleat_status join(job *j, pleat_error *error)
{
    filter_request *r = j->request;
    const int rank = j->world->rank;
    const int64_t count = range_size(filter_plan_filters(&j->agreed.plan, rank)) *
                          method_weights(&j->agreed.plan.method);
    j->weights = memory_alloc(count * (int64_t)sizeof(double));
    if (rank > 0)
        r->bank = j->fitted = memory_alloc(j->agreed.factors_bytes);
    if (!j->weights || !r->bank)
        return FAIL_MEMORY(error, count * 8 + j->agreed.factors_bytes, "the filters");
    if (!reads_too(j))
        return PLEAT_OK;
    TRY(open_image(r, error));
    const raster_shape *own = &r->image.shape, *first = &j->agreed.whole.image;
    if (own->pages != first->pages || own->channels != first->channels || own->h != first->h ||
        own->w != first->w || own->value_bytes != first->value_bytes)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: is another image than rank 0 sees there",
                    r->image_path);
    return PLEAT_OK;
}

/* No share is larger than rank 0's, so all go through its array, and its own last. */
static void scatter_filters(job *j)
{
    const filter_method *m = &j->agreed.plan.method;
    const int rank = j->world->rank;
    for (int to = j->world->size - 1; to >= 0; to--) {
        const range filters = filter_plan_filters(&j->agreed.plan, to);
        const int64_t bytes = range_size(filters) * method_weights(m) * (int64_t)sizeof(double);
        for (int64_t i = 0; rank == 0 && i < range_size(filters); i++)
            bank_write_filter(last_bank(j->request), filters.first + i,
                              m->algorithm == FILTER_SEPARABLE, j->agreed.plan.problem.flip,
                              j->weights + i * method_weights(m));
        if (to == 0 || (rank != 0 && rank != to))
            continue;
        transfer t;
        if (rank == 0)
            comm_send(j->world, j->weights, bytes, to, TAG_FILTERS, &t);
        else
            comm_receive(j->world, j->weights, bytes, 0, TAG_FILTERS, &t);
        comm_wait(&t);
    }
}

static pleat_status produce(job *j, pleat_error *error)
{
    filter_request *r = j->request;
    int64_t threads = r->context->cpu.threads;
    comm_all_reduce(j->world, &threads, 1, MAX_INT64);
    TRY(comm_agree(j->world, j->world->rank == 0 ? make_plan(j, (int)threads, error) : PLEAT_OK,
                   error));
    comm_broadcast(j->world, &j->agreed, sizeof j->agreed, 0);
    TRY(comm_agree(j->world, join(j, error), error));
    if (j->agreed.factors_bytes) {
        comm_broadcast(j->world, (void *)r->bank, j->agreed.factors_bytes, 0);
        TRY(comm_agree(j->world, reads_too(j) ? create_passes(r, error) : PLEAT_OK, error));
    }
    r->out.image = &r->image;
    r->out.reversed_axes = j->agreed.reversed_axes && r->out.kind == SINK_NPY;
    pleat_status status =
        sink_begin(&r->out, j->world, &j->agreed.whole, r->options->memory, error);
    if (status == PLEAT_OK) {
        const double begun = clock_seconds();
        scatter_filters(j);
        status = filter_sweep(r, &j->agreed.plan, j->weights, &j->record, error);
        j->compute_seconds +=
            clock_seconds() - begun - j->record.file_seconds - passes_file_seconds(&r->passes);
    }
    return sink_finish(&r->out, j->world, status, error);
}

static pleat_status conclude(const job *j, int64_t bytes_sent, pleat_filter_report *report,
                             pleat_error *error)
{
    const filter_request *r = j->request;
    int64_t most[] = {(int64_t)(1e9 * j->compute_seconds), j->record.met_outliers};
    comm_all_reduce(j->world, most, COUNT_OF(most), MAX_INT64);
    comm_all_reduce(j->world, &bytes_sent, 1, SUM_INT64);
    report->compute_seconds = 1e-9 * (double)most[0];
    report->bytes_sent = bytes_sent;
    name_algorithm(j, report->algo, sizeof report->algo);
    snprintf(report->parallel, sizeof report->parallel, "%s",
             split_format_one_image(j->agreed.plan.split).chars);
    report->rank = sink_shape(&r->out, report->shape);
    report->value_bytes = j->agreed.plan.problem.image.value_bytes;
    if (most[1] && r->options->algo && strcmp(r->options->algo, "auto") != 0)
        context_notice(r->context, "an FFT cannot carry this image's NaN or infinite pixels; "
                                   "the results whose windows hold them were found without it");
    const bool verifies = r->options->verify && j->world->rank == 0;
    return comm_agree(
        j->world, verifies ? filter_verify(r, &j->agreed.plan, report, error) : PLEAT_OK, error);
}

pleat_status filter_run(filter_request *request, pleat_filter_report *report, pleat_error *error)
{
    const double begun = clock_seconds();
    job j = {request, .world = &request->context->world};
    const pleat_traffic *traffic = &j.world->fabric->traffic;
    const int64_t sent_before = traffic->bytes_sent;
    pleat_status status = produce(&j, error);
    if (status == PLEAT_OK)
        status = conclude(&j, traffic->bytes_sent - sent_before, report, error);
    free(j.weights);
    free(j.fitted);
    passes_destroy(&request->passes);
    raster_close(&request->image);
    sink_free(&request->out);
    report->seconds = clock_seconds() - begun;
    comm_broadcast(j.world, report, sizeof *report, 0);
    return status;
}
