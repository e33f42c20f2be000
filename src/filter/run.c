#include "filter/run.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

enum { TAG_FILTERS = 3 };

typedef struct {
    filter_request *request;
    const comm *world;
    filter_plan plan;
    pleat_filter_bank *folded; /* rank 0's, in place of the caller's bank, or NULL */
    double *weights; /* this rank's filters as the method takes them, flipped if they are to be */
    double compute_seconds;
    sweep_record record;
} job;

static void explain(const job *j)
{
    const pleat_context *context = j->request->context;
    const filter_plan *plan = &j->plan;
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
    method_name(&plan->method, name, sizeof name);
    if (context->verbose)
        context_notice(
            context, "%s in fp%d on %d threads, %" PRId64 " filters and %" PRId64 " rows at a time",
            name, 8 * in->value_bytes, plan->threads, plan->set_filters, plan->band_rows);
}

static pleat_status make_plan(job *j, int threads, pleat_error *error)
{
    filter_request *r = j->request;
    if (r->image_path)
        TRY(raster_open(r->image_path, (pleat_channel_order)r->options->channel_order, &r->image,
                        error));
    const double begun = clock_seconds();
    TRY(bank_fold(r->bank, r->image.shape.h, r->image.shape.w, r->options, &j->folded, error));
    r->bank = j->folded ? j->folded : r->bank;
    TRY(filter_plan_create(r->context, threads, &r->image, r->bank, r->options, &j->plan, error));
    j->compute_seconds += clock_seconds() - begun;
    explain(j);
    return PLEAT_OK;
}

/* The first rank of every other strip reads the file too. */
static pleat_status join(job *j, pleat_error *error)
{
    filter_request *r = j->request;
    const filter_problem *problem = &j->plan.problem;
    const int rank = j->world->rank;
    const int64_t count =
        range_size(filter_plan_filters(&j->plan, rank)) * method_weights(&j->plan.method);
    j->weights = memory_alloc(count * (int64_t)sizeof(double));
    if (!j->weights)
        return FAIL_MEMORY(error, count * 8, "the filters");
    if (!r->image_path || rank == 0 || rank % j->plan.split.filter != 0)
        return PLEAT_OK;
    TRY(raster_open(r->image_path, (pleat_channel_order)r->options->channel_order, &r->image,
                    error));
    const raster_shape *own = &r->image.shape, *first = &problem->image;
    if (own->pages != first->pages || own->channels != first->channels || own->h != first->h ||
        own->w != first->w || own->value_bytes != first->value_bytes)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: is another image than rank 0 sees there",
                    r->image_path);
    return PLEAT_OK;
}

/* No share is larger than rank 0's, so all go through its array, and its own last. */
static void scatter_filters(job *j)
{
    const filter_method *m = &j->plan.method;
    const int rank = j->world->rank;
    for (int to = j->world->size - 1; to >= 0; to--) {
        const range filters = filter_plan_filters(&j->plan, to);
        const int64_t bytes = range_size(filters) * method_weights(m) * (int64_t)sizeof(double);
        for (int64_t i = 0; rank == 0 && i < range_size(filters); i++)
            bank_write_filter(j->request->bank, filters.first + i, m->algorithm == FILTER_SEPARABLE,
                              j->plan.problem.flip, j->weights + i * method_weights(m));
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
    comm_broadcast(j->world, &j->plan, sizeof j->plan, 0);
    TRY(comm_agree(j->world, join(j, error), error));
    r->out.image = &r->image;
    pleat_status status =
        sink_begin(&r->out, j->world, &j->plan.problem, r->options->memory, error);
    if (status == PLEAT_OK) {
        const double begun = clock_seconds();
        scatter_filters(j);
        status = filter_sweep(r, &j->plan, j->weights, &j->record, error);
        j->compute_seconds += clock_seconds() - begun - j->record.file_seconds;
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
    method_name(&j->plan.method, report->algo, sizeof report->algo);
    snprintf(report->parallel, sizeof report->parallel, "%s",
             split_format_one_image(j->plan.split).chars);
    report->rank = problem_result_shape(&j->plan.problem, report->shape);
    report->value_bytes = j->plan.problem.image.value_bytes;
    if (most[1] && r->options->algo && strcmp(r->options->algo, "auto") != 0)
        context_notice(r->context, "an FFT cannot carry this image's NaN or infinite pixels; "
                                   "the results whose windows hold them were found without it");
    const bool verifies = r->options->verify && j->world->rank == 0;
    return comm_agree(j->world, verifies ? filter_verify(r, &j->plan, report, error) : PLEAT_OK,
                      error);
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
    free(j.folded);
    raster_close(&request->image);
    sink_free(&request->out);
    report->seconds = clock_seconds() - begun;
    comm_broadcast(j.world, report, sizeof *report, 0);
    return status;
}
