#include <inttypes.h>

#include "api/api.h"
#include "base/memory.h"
#include "filter/fit.h"
#include "filter/run.h"
#include "formats/array.h"

/* Hands over a bank only if all went well. */
static pleat_status keep_bank(pleat_status status, pleat_filter_bank **bank)
{
    if (status != PLEAT_OK) {
        free(*bank);
        *bank = NULL;
    }
    return status;
}

static pleat_status create_bank(const pleat_filter_bank *sizes, const double *weights,
                                pleat_filter_bank **bank, pleat_error *error)
{
    REQUIRE(bank);
    *bank = NULL;
    REQUIRE(weights);
    TRY(bank_alloc(sizes, bank, error));
    memcpy((*bank)->weights, weights,
           (size_t)(sizes->k * bank_filter_weights(*bank)) * sizeof *weights);
    return keep_bank(bank_check_finite(*bank, error), bank);
}

pleat_status pleat_filter_bank_create(int64_t k, int64_t r, int64_t s, const double *weights,
                                      pleat_filter_bank **bank, pleat_error *error)
{
    return create_bank(&(pleat_filter_bank){k, 1, r, s, .origin = BANK_OF_ARRAY}, weights, bank,
                       error);
}

pleat_status pleat_filter_bank_create_3d(int64_t k, int64_t t, int64_t r, int64_t s,
                                         const double *weights, pleat_filter_bank **bank,
                                         pleat_error *error)
{
    return create_bank(&(pleat_filter_bank){k, t, r, s, .is_3d = true}, weights, bank, error);
}

pleat_status pleat_filter_bank_open(const char *source, pleat_filter_bank **bank,
                                    pleat_error *error)
{
    REQUIRE(bank);
    *bank = NULL;
    REQUIRE(source);
    return keep_bank(bank_open(source, bank, error), bank);
}

void pleat_filter_bank_destroy(pleat_filter_bank *bank)
{
    if (bank)
        free(bank->products);
    free(bank);
}

int64_t pleat_filter_bank_axis(const pleat_filter_bank *bank)
{
    return bank->is_lone ? 0 : bank->k;
}

int64_t pleat_filter_bank_depth(const pleat_filter_bank *bank)
{
    return bank->is_3d ? bank->t : 0;
}

const double *pleat_filter_bank_weights(const pleat_filter_bank *bank, int64_t *k, int64_t *r,
                                        int64_t *s)
{
    if (k)
        *k = bank->k;
    if (r)
        *r = bank->r;
    if (s)
        *s = bank->s;
    return bank_products(bank);
}

static const pleat_filter_options default_options = {.size = sizeof default_options};
static const pleat_filter_report empty_report = {.size = sizeof empty_report};
static const pleat_filter_image default_image = {
    .size = sizeof default_image, .type = PLEAT_PIXEL_F32, .planes = 1};

void pleat_filter_options_init(pleat_filter_options *options, size_t size)
{
    sized_struct_give(options, size, &default_options, sizeof default_options);
}

void pleat_filter_report_init(pleat_filter_report *report, size_t size)
{
    sized_struct_give(report, size, &empty_report, sizeof empty_report);
}

void pleat_filter_image_init(pleat_filter_image *image, size_t size)
{
    sized_struct_give(image, size, &default_image, sizeof default_image);
}

pleat_status pleat_filter_output_size(const pleat_filter_bank *bank, int64_t h, int64_t w,
                                      pleat_filter_mode mode, int64_t *p, int64_t *q,
                                      pleat_error *error)
{
    REQUIRE(bank);
    REQUIRE(p);
    REQUIRE(q);
    filter_problem problem;
    TRY(problem_of(&(raster_shape){bank->t, 1, h, w, true, .value_bytes = 4}, bank,
                   &(pleat_filter_options){.mode = mode}, &problem, error));
    *p = problem.p;
    *q = problem.q;
    return PLEAT_OK;
}

pleat_status pleat_filter_output_size_3d(const pleat_filter_bank *bank, int64_t d, int64_t h,
                                         int64_t w, const pleat_filter_options *options,
                                         int64_t *sizes, pleat_error *error)
{
    REQUIRE(bank);
    REQUIRE(sizes);
    pleat_filter_options taken = default_options;
    TRY(sized_struct_take(options, &taken, sizeof taken, "pleat_filter_options", error));
    const raster image = {.shape = {d, 1, h, w, true, .value_bytes = 4}};
    pleat_filter_bank *fitted = NULL;
    filter_problem problem;
    pleat_status status = bank_fit(bank, &image, &taken, &fitted, error);
    if (status == PLEAT_OK)
        status = problem_of(&image.shape, fitted ? fitted : bank, &taken, &problem, error);
    free(fitted);
    TRY(status);
    sizes[0] = problem.has_filter_axis ? problem.k : 0;
    sizes[1] = problem_result_planes(&problem);
    sizes[2] = problem.p;
    sizes[3] = problem.q;
    return PLEAT_OK;
}

static pleat_status check_common(const filter_request *request, const pleat_filter_options *given,
                                 pleat_filter_options *options, const pleat_filter_report *report,
                                 pleat_error *error)
{
    if (request->context->world.rank == 0 && !request->bank)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the bank of filters is NULL");
    pleat_filter_report unused;
    TRY(sized_struct_take(report, &unused, sizeof unused, "pleat_filter_report", error));
    return sized_struct_take(given, options, sizeof *options, "pleat_filter_options", error);
}

/* `status` is of the checks so far, which may have failed on some ranks only. */
static pleat_status run(filter_request request, pleat_status status,
                        const pleat_filter_options *given, pleat_filter_report *report,
                        pleat_error *error)
{
    pleat_filter_options options = default_options;
    pleat_filter_report made = empty_report;
    if (status == PLEAT_OK)
        status = check_common(&request, given, &options, report, error);
    TRY(comm_agree(&request.context->world, status, error));
    request.options = &options;
    status = filter_run(&request, &made, error);
    if (report)
        sized_struct_give(report, report->size, &made, sizeof made);
    return status;
}

pleat_status pleat_filter_file(pleat_context *context, const char *image_path,
                               const pleat_filter_bank *bank, const char *result_path,
                               const pleat_filter_options *options, pleat_filter_report *report,
                               pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(image_path);
    REQUIRE(result_path);
    filter_request request = {.context = context, .bank = bank, .image_path = image_path};
    const pleat_status status = sink_of_path(result_path, &request.out, error);
    return run(request, status, options, report, error);
}

static pleat_status take_image(const pleat_filter_image *image, const void *result, raster *taken,
                               pleat_error *error)
{
    static const element_type types[] = {[PLEAT_PIXEL_U8] = {ELEMENT_UNSIGNED, 1, false},
                                         [PLEAT_PIXEL_F32] = {ELEMENT_FLOAT, 4, false},
                                         [PLEAT_PIXEL_U16] = {ELEMENT_UNSIGNED, 2, false},
                                         [PLEAT_PIXEL_F64] = {ELEMENT_FLOAT, 8, false}};
    pleat_filter_image in = default_image;
    TRY(sized_struct_take(image, &in, sizeof in, "pleat_filter_image", error));
    if (!in.pixels || !result)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the image, its pixels or the result is NULL");
    if (in.type < 0 || in.type >= COUNT_OF(types))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "there is no pixel type %" PRId64, in.type);
    element_type type = types[in.type];
    if (in.dtype)
        TRY(npy_take_type(in.dtype, &type, error));
    int64_t count;
    if (!checked_product((int64_t[]){in.planes, in.h, in.w}, 3, &count))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the image's size is negative or too large");
    const int64_t strides[] = {in.plane_stride ? in.plane_stride : in.h * in.w, 0,
                               in.row_stride ? in.row_stride : in.w,
                               in.column_stride ? in.column_stride : 1};
    *taken = raster_of_array((raster_shape){in.planes, 1, in.h, in.w, .has_pages = in.planes > 1},
                             type, in.pixels, strides);
    if (in.depth < 0 || (in.depth > 0 && in.planes % in.depth != 0))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%" PRId64 " planes do not make volumes of a depth of %" PRId64, in.planes,
                    in.depth);
    if (in.depth > 0 && in.depth < in.planes)
        stack_add_axis(&taken->shape.stack, in.planes / in.depth, UNNAMED_AXIS);
    if (in.depth > 0)
        stack_add_axis(&taken->shape.stack, in.depth, DEPTH_AXIS);
    taken->shape.has_pages |= in.depth > 0;
    return raster_check_array(taken, error);
}

pleat_status pleat_filter_array(pleat_context *context, const pleat_filter_image *image,
                                const pleat_filter_bank *bank, void *result,
                                const pleat_filter_options *options, pleat_filter_report *report,
                                pleat_error *error)
{
    REQUIRE(context);
    filter_request request = {
        .context = context, .bank = bank, .out = {SINK_ARRAY, .values = result}};
    const pleat_status status =
        context->world.rank == 0 ? take_image(image, result, &request.image, error) : PLEAT_OK;
    return run(request, status, options, report, error);
}
