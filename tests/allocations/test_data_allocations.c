/* Convolutions, data sets, filters and scans, with each allocation refused in turn. */
#include "base/error.h"
#include "data/cases/fit.h"
#include "data/feed.h"
#include "data/regrid.h"
#include "fixtures.h"
#include "formats/scan_writer.h"
#include "formats/stack.h"
#include "scan_files.h"

static pleat_status convolve(made_things *made, const char *algo, pleat_error *error)
{
    enum { X = 2 * 8 * 8 * 4, W = 4 * 4 * 3 * 3 };
    float x[X], w[W], y[X];
    for (int i = 0; i < X; i++)
        x[i] = w[i % W] = (float)(i % 5);
    pleat_conv_problem problem;
    pleat_conv_problem_init(&problem, sizeof problem);
    TRY(pleat_conv_problem_parse("n=2,c=4,h=8,w=8,k=4,r=3,s=3,pad=1", &problem, error));
    const pleat_conv_options options = {sizeof options, .layout = PLEAT_NCHW, .algo = algo};
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass++)
        TRY(pleat_conv_plan_create(made->context, &problem, pass, &options, &made->plans[pass],
                                   error));
    TRY(pleat_conv_plan_with_filters(made->plans[PLEAT_FORWARD], w, &made->plans[3], error));
    float *workspace;
    TRY(pleat_device_alloc(made->context, pleat_conv_plan_workspace(made->plans[3]) / 4, &workspace,
                           error));
    made->workspace = workspace;
    TRY(pleat_conv_forward(made->plans[3], 2, x, NULL, NULL, y, workspace, error));
    digest_floats(made, y, X);
    return PLEAT_OK;
}

static pleat_status read_data(made_things *made, const char *path, pleat_error *error)
{
    int64_t splits;
    TRY(pleat_dataset_find_splits(made->context, path, &splits, error));
    TRY(open_data(made, path, error));
    const pleat_dataset_info *info = pleat_dataset_get_info(made->data);
    float pixels[2 * 3 * 32 * 32];
    const pleat_tensor images = {4, {2, 3, info->h ? info->h : 5, info->w ? info->w : 5}, pixels};
    TRY(pleat_dataset_read(made->context, made->data, 0, &images, error));
    digest_floats(made, pixels, images.shape[2] * images.shape[3] * 2 * 3);
    for (int64_t i = 0; i < info->n; i++)
        digest_text(made, info->class_names[info->labels[i]]);
    made->digest += (double)(1000 * splits);
    return PLEAT_OK;
}

static pleat_status draw_patches(made_things *made, const char *path, pleat_error *error)
{
    static scan_preparation how;
    TRY(open_data(made, path, error));
    TRY(preparation_fit(made->context, made->data, PLEAT_STANDARDIZE_DEFAULT, false, &how, error));
    const sample_source source = {made->data, image_shape(how.channels, 2, 2), .seed = 1,
                                  .patches = {&how, .foreground_share = 1}};
    feed patches;
    batch drawn;
    pleat_status status =
        feed_create(&made->context->cpu, &made->context->world, &source, 1, &patches, error);
    if (status == PLEAT_OK) {
        feed_request(&patches, &(sample_run){.count = 1});
        status = feed_take(&patches, &drawn, error);
    }
    if (status == PLEAT_OK) {
        digest_floats(made, drawn.images, 4);
        digest_floats(made, drawn.targets, 4);
    }
    feed_free(&patches);
    return status;
}

static pleat_status copy_tensor(made_things *made, const char *path, pleat_error *error)
{
    TRY(pleat_file_check_writable("copy.npy", error));
    TRY(pleat_tensor_load(path, &made->tensor, error));
    digest_floats(made, made->tensor.values, made->tensor.shape[0]);
    return pleat_tensor_save("copy.npy", &made->tensor, error);
}

/* `words` are the image, the kernel, the algorithm and the result. */
static pleat_status filter(made_things *made, const char *words, pleat_error *error)
{
    char image[32], kernel[32], algo[32], result[32];
    sscanf(words, "%31s %31s %31s %31s", image, kernel, algo, result);
    const pleat_filter_options options = {sizeof options, .algo = algo,
                                          .verify = !strstr(result, ".png")};
    pleat_filter_report report = {.size = sizeof report};
    TRY(pleat_filter_bank_open(kernel, &made->bank, error));
    TRY(pleat_filter_file(made->context, image, made->bank, result, &options, &report, error));
    made->digest = report.largest_value;
    return PLEAT_OK;
}

/* Without a file, since libtiff 4.5 crashes if it is refused memory for a description. */
static pleat_status describe_stack(made_things *made, const char *text, pleat_error *error)
{
    stack_description stack;
    text_buffer written = {0};
    pleat_status status = stack_read(text, &(stack_pages){2, 1, 1, 1, true}, &stack, error);
    if (status == PLEAT_OK) {
        stack_write(&stack, &(raster_shape){2, 1, 1, 1, .stack = stack.axes},
                    &(pixel_map){turn_of_orientation(6), 1, 1, .zoom = {1, 1, 1}}, &written);
        if (written.failed)
            status = FAIL_MEMORY(error, KIB, "the description");
        else
            digest_text(made, written.chars);
    }
    free(written.chars);
    stack_free(&stack);
    return status;
}

static void keep_value(void *user, const float *values, int64_t pitch, int64_t count, void *to)
{
    floats_copy(to, values, count);
}

static pleat_status append_row(void *result, int64_t row, const void *voxels, pleat_error *error)
{
    return scan_writer_append(result, voxels, 1, error);
}

static pleat_status pass_through_grid(made_things *made, scan *image, scan_writer *result,
                                      regrid_return **back, pleat_error *error)
{
    regrid grid;
    float row[16];
    TRY(regrid_plan(image->path, image->shape, &image->geometry,
                    &(regrid_goal){{"SLA"}, {1, 2, 0.5}, false}, &grid, error));
    TRY(regrid_return_open(&grid, &(regrid_sink){1, sizeof(float), keep_value, append_row, result},
                           1, back, error));
    for (int64_t y = 0; y < grid.shape.h; y++) {
        const tensor_region region = {{0, 1}, {{0, 1}, {y, y + 1}, {0, grid.shape.w}}};
        TRY(regrid_read(&grid, image, region, 1, row, error));
        digest_floats(made, row, grid.shape.w);
        TRY(regrid_return_rows(*back, region.axes[AXIS_D], region.axes[AXIS_H], row,
                               (int64_t[]){0, 0, 1}, error));
    }
    return scan_writer_finish(result, error);
}

static pleat_status copy_scan(made_things *made, const char *words, pleat_error *error)
{
    char from[32], to[32];
    sscanf(words, "%31s %31s", from, to);
    scan image;
    scan_writer *result = NULL;
    regrid_return *back = NULL;
    pleat_status status = scan_open(from, &(scan_options){0}, &image, error);
    if (status == PLEAT_OK)
        status = scan_writer_open(to, &image, &(scan_result){.shape = image.shape}, &result, error);
    if (status == PLEAT_OK)
        status = pass_through_grid(made, &image, result, &back, error);
    regrid_return_close(back);
    scan_writer_close(result);
    scan_close(&image);
    return status;
}

static void convolutions(void **state)
{
    refuse_each(convolve, "direct");
    refuse_each(convolve, "fft");
    context_options.tune_seconds = 1e-3;
    refuse_each(convolve, "winograd");
    context_options.cache_dir = "cache";
    refuse_each(convolve, "auto");
}

static void data_sets(void **state)
{
    const char *const paths[] = {"idx",    "arrays.npz", "table.csv", "cifar.bin",
                                 "photos", "./photos",   "pictures"};
    for (int i = 0; i < COUNT_OF(paths); i++)
        refuse_each(read_data, paths[i]);
    refuse_each(read_data, "listed");
    refuse_each(copy_tensor, "image.npy");
}

static void cases(void **state)
{
    write_npy("scans/imagesTr/a_0000.npy", "|u1", "False", "(2, 3)", (uint8_t[]){1, 2, 3, 4, 5, 6},
              6);
    write_npy("scans/labelsTr/A.npy", "|u1", "False", "(2, 3)", (uint8_t[]){0, 1, 1, 0, 1, 0}, 6);
    write_text("scans/dataset.json", "{\"labels\": {\"liver\": 1}, \"modality\": \"CT\"}");
    refuse_each(draw_patches, "scans");
}

static void filtering(void **state)
{
    refuse_each(filter, "image.npy kernel.txt direct out.tif");
    refuse_each(filter, "out.tif gaussian separable out.npy");
    refuse_each(describe_stack, "ImageJ=1.54f\nimages=2\nslices=2\nunit=um\nxorigin=1\n");
    refuse_each(describe_stack, "{\"shape\": [2, 1, 1], \"unit\": \"um\"}");
    refuse_each(describe_stack, "<OME><Image><Pixels DimensionOrder='XYZCT' SizeX='1' SizeY='1' "
                                "SizeZ='2' SizeC='1' SizeT='1' PhysicalSizeX='3'><TiffData/>");
    refuse_each(filter, "photos/cat/1.png image.npy fft out.png");
    refuse_each(filter, "denormal.npy gaussian:4 fft out.npy");
}

/* Not TIFF, since libtiff 4.5 loses its table of tags if it cannot add those of a compression. */
static void scan_files(void **state)
{
    write_plain_nifti("slice.hdr.gz", 1, 2, 4, (float[]){1, 2, 3, 4, 5, 6, 7, 8});
    refuse_each(copy_scan, "slice.hdr.gz out.nii.gz");
    refuse_each(copy_scan, "photos/dog/1.png out.png");
    refuse_each(copy_scan, "image.npy out.npy");
}

static void reduced_precision(void **state)
{
    context_options.precision = "bf16";
    refuse_each(convolve, "direct");
    refuse_each(filter, "image.npy kernel.txt fft-fp16 out.npy");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(convolutions),      TEST(data_sets),  TEST(filtering),
        TEST(reduced_precision), TEST(scan_files), TEST(cases),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, write_fixtures, leave_scratch_folder);
}
