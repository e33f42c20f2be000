#include <inttypes.h>

#include "cli.h"

typedef struct {
    progress_display display;
    double started_at;
} watcher;

static int watch(void *user, double done)
{
    watcher *w = user;
    if (launch_leads())
        show_share_done(&w->display, done, now_seconds() - w->started_at);
    if (done >= 1)
        clear_progress(&w->display);
    return stop_signal() != NULL;
}

static pleat_status print_as_json(const arguments *args, const pleat_filter_report *report,
                                  pleat_error *error)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < report->rank; axis++)
        json_array_append_new(shape, json_integer(report->shape[axis]));
    json_t *result =
        json_pack("{s:s, s:f, s:f, s:o, s:s, s:s, s:I}", "algo", report->algo, "seconds",
                  report->seconds, "compute_seconds", report->compute_seconds, "shape", shape,
                  "type", report->value_bytes == 8 ? "fp64" : "fp32", "parallel", report->parallel,
                  "bytes_sent", (json_int_t)report->bytes_sent);
    if (result && args->verify) {
        json_object_set_new(result, "largest_difference", json_number(report->largest_difference));
        json_object_set_new(result, "largest_value", json_number(report->largest_value));
        json_object_set_new(result, "relative_difference",
                            json_number(report->relative_difference));
        json_object_set_new(result, "values_checked", json_integer(report->values_checked));
    }
    return print_json(result, error);
}

static void print_as_text(const arguments *args, const pleat_filter_report *report, int ranks)
{
    int64_t values = 1;
    printf("saved %s: ", printable(args->out).chars);
    for (int axis = 0; axis < report->rank; values *= report->shape[axis++])
        printf("%s%" PRId64, axis ? "x" : "", report->shape[axis]);
    printf(" in fp%d, by %s%s%s, in %.3f s (%.3f s computing)\n", 8 * (int)report->value_bytes,
           report->algo, ranks > 1 ? " with " : "", ranks > 1 ? report->parallel : "",
           report->seconds, report->compute_seconds);
    if (args->verify)
        printf("largest difference from the plain sum: %.3g, in values of up to %.3g (%" PRId64
               " of %" PRId64 " checked)\n"
               "as a share of the sum of |weight| |pixel| over its own window: %.3g\n",
               report->largest_difference, report->largest_value, report->values_checked, values,
               report->relative_difference);
}

static pleat_status run(const arguments *args, pleat_context *context, pleat_error *error)
{
    if (args->memory == 0)
        return FAILURE(error, PLEAT_ERROR_ARGUMENT, "--memory takes a size above 0");
    watcher w = {.started_at = now_seconds()};
    pleat_filter_options options;
    pleat_filter_options_init(&options, sizeof options);
    options.mode = given_or(args->mode, options.mode);
    options.boundary = given_or(args->boundary, options.boundary);
    options.flip = args->flip;
    options.channel_order = channel_order(args);
    options.dims = args->dims == NOT_GIVEN ? 0 : 2 + args->dims;
    options.axis_order = args->axes == NOT_GIVEN ? PLEAT_AXES_DEFAULT : PLEAT_AXES_ZYX + args->axes;
    options.hdu = args->hdu;
    options.verify = args->verify;
    options.algo = args->algo;
    options.parallel = args->parallel;
    options.memory = given_or(args->memory, options.memory);
    options.progress = watch;
    options.user = &w;
    pleat_filter_report report;
    pleat_filter_report_init(&report, sizeof report);

    /* If rank 0 has no bank, the call fails at once on every rank, and the first cause is kept. */
    pleat_filter_bank *bank = NULL;
    const pleat_status opened =
        launch_leads() ? pleat_filter_bank_open(args->operands[1], &bank, error) : PLEAT_OK;
    /* A signal then ends the job between two bands, which removes the unfinished file. */
    catch_stop_signals();
    stop_signal();
    const pleat_status status =
        pleat_filter_file(context, args->operands[0], bank, args->out, &options, &report,
                          bank || !launch_leads() ? error : NULL);
    clear_progress(&w.display);
    pleat_filter_bank_destroy(bank);
    TRY(opened);
    if (status == PLEAT_ERROR_STOPPED)
        return FAILURE(error, status, "stopped by a signal; %s is as it was", args->out);
    TRY(status);
    report.seconds = now_seconds() - w.started_at;
    if (args->json)
        return print_as_json(args, &report, error);
    print_as_text(args, &report, (int)pleat_context_ranks(context));
    return PLEAT_OK;
}

const command filter_command = {
    .name = "filter",
    .operands = "IMAGE KERNELS",
    .summary = "Apply a bank of filters to an image or a volume of any size",
    .details =
        "IMAGE is .npy, TIFF, FITS, NIfTI, PNG or JPEG.\n"
        "KERNELS is a .npy, TIFF, FITS or NIfTI file, a text matrix, or one of gaussian[:SIGMA],\n"
        "box[:SIZE], sobel, sobel-x, sobel-y, sobel-z, laplacian and "
        "gabor[:WAVELENGTH[:ORIENTATIONS]].\n"
        "An RxS kernel, or each of KxRxS, filters each channel and page on its own. With --dims "
        "3,\n"
        "which a NIfTI volume implies, a name or TxRxS is one 3-D kernel. KxTxRxS is a bank of "
        "those.\n"
        "NaN, and a file's no-data value or mask, give NaN in each window that holds them.\n"
        "--out ends in .npy, .tif, .fits, .nii or .nii.gz, or in .png for a picture to look at.\n"
        "Under mpirun, --parallel is auto, filter=N, spatial=N or filter=N,spatial=M.\n",
    .example = "pleat filter cells.tif gaussian:2.5 --boundary reflect --out smooth.tif",
    .min_operands = 2,
    .max_operands = 2,
    .flags = " out! layout dims axes hdu mode boundary flip memory verify parallel algo ",
    .run = run,
};
