#include "infer/windows/predict_file.h"

#include <math.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "comm/sameness.h"
#include "formats/scan_gaps.h"
#include "infer/windows/plan.h"
#include "infer/windows/predict_scan.h"

static pleat_status check_spares_inputs(const char *const *inputs, int64_t count,
                                        const char *output, pleat_error *error)
{
    struct stat old, input;
    for (int64_t i = 0; i < count && stat(output, &old) == 0; i++)
        if (stat(inputs[i], &input) == 0 && input.st_dev == old.st_dev &&
            input.st_ino == old.st_ino)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "%s is the input, and its result would replace it; give another name",
                        output);
    return PLEAT_OK;
}

typedef struct {
    prepared_scan prepared;
    scan_result result;
    scan_writer *writer;
} file_job;

static pleat_status prepare(const pleat_windows *w, scan *image, prepared_scan *prepared,
                            scan_result *result, pleat_error *error)
{
    if (image->shape.d == 1 && image->format != SCAN_NIFTI && patch_of(w).d > 1)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s is a 2-D image, but the model is 3-D; give it a volume, such as a NIfTI "
                    "file or a TIFF stack",
                    image->path);
    TRY(prepared_adopt(image, &w->how, w->context->cpu.threads, prepared, error));
    TRY(result_for_scan(w, &prepared->file, result, error));
    return windows_leads(w) ? scan_has_gaps(&prepared->file, &result->has_gaps, error) : PLEAT_OK;
}

static pleat_status open_files(const pleat_windows *w, const char *const *inputs, int64_t count,
                               const char *output, file_job *job, pleat_error *error)
{
    TRY(check_works_on_scans(w, error));
    TRY(check_spares_inputs(inputs, count, output, error));
    const scan_options options = options_for_scans(w);
    scan image = {0};
    pleat_status status = count == 1 ? scan_open(inputs[0], &options, &image, error)
                                     : scan_open_channels(inputs, count, &options, &image, error);
    if (status == PLEAT_OK)
        status = prepare(w, &image, &job->prepared, &job->result, error);
    scan_close(&image);
    if (status != PLEAT_OK || !windows_leads(w))
        return status;
    return scan_writer_open(output, &job->prepared.file, &job->result, &job->writer, error);
}

/* Each rank reads the scan itself, perhaps from a copy on its own host. */
static pleat_status check_same_files(const comm *world, const char *const *inputs, int64_t count,
                                     pleat_error *error)
{
    TRY(comm_check_same_number(world, "the number of the scan's files", (double)count, error));
    for (int64_t i = 0; i < count; i++)
        TRY(comm_check_same_file(world, inputs[i], error));
    return PLEAT_OK;
}

static pleat_status write_row(void *writer, int64_t row, const void *voxels, pleat_error *error)
{
    return scan_writer_append(writer, voxels, 1, error);
}

pleat_status windows_predict_file(pleat_windows *w, const char *const *inputs, int64_t count,
                                  const char *output, pleat_error *error)
{
    file_job job = {0};
    pleat_status status =
        windows_agree(w, open_files(w, inputs, count, output, &job, error), error);
    if (status == PLEAT_OK)
        status = check_same_files(&w->context->world, inputs, count, error);
    if (status == PLEAT_OK)
        status =
            windows_predict_scan(w, &job.prepared, AS_SAVED,
                                 &(row_sink){write_row, job.writer, job.result.has_gaps}, error);
    if (status == PLEAT_OK)
        status =
            windows_agree(w, job.writer ? scan_writer_finish(job.writer, error) : PLEAT_OK, error);
    scan_writer_close(job.writer);
    prepared_close(&job.prepared);
    return status;
}

typedef struct {
    prepared_scan prepared;
    scan_result result;
    bool channels_last;
    int32_t labels[MAX_SCAN_CLASSES + 1]; /* the last for gaps */
    int64_t value_bytes;
    char *values;
} array_job;

/* An array holds no colours, so it has the classes if any label is one. */
static const char *choose_type(array_job *job)
{
    const scan_result *r = &job->result;
    bool has_colours = false;
    int32_t least = 0, most = 0;
    for (int32_t k = 0; k < r->classes; k++)
        has_colours |= label_is_colour(r->labels[k]);
    for (int32_t k = 0; k < r->classes; k++) {
        const int32_t label = job->labels[k] = has_colours ? k : r->labels[k];
        least = label < least ? label : least;
        most = label > most ? label : most;
    }
    job->labels[r->classes] = job->labels[0];
    job->value_bytes = r->classes == 0 || least < 0 || most > UINT16_MAX ? 4
                       : most > UINT8_MAX                                ? 2
                                                                         : 1;
    return r->classes == 0         ? "<f4"
           : job->value_bytes == 4 ? "<i4"
           : job->value_bytes == 2 ? "<u2"
                                   : "|u1";
}

static pleat_status open_array(const pleat_windows *w, const pleat_array *array,
                               const double *spacing, array_job *job, pleat_array *result,
                               pleat_error *error)
{
    TRY(check_works_on_scans(w, error));
    for (int axis = 0; spacing && axis < SPATIAL_AXES; axis++)
        if (!(spacing[axis] >= 0 && isfinite(spacing[axis])))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "a spacing must be above 0, or 0 if it is unknown, and not %g",
                        spacing[axis]);
    const scan_options options = options_for_scans(w);
    scan image = {0};
    pleat_status status = scan_of_npy_array("the array", array, &options, &image, error);
    if (status == PLEAT_OK && spacing)
        memcpy(image.geometry.spacing, spacing, sizeof image.geometry.spacing);
    if (status == PLEAT_OK)
        status = prepare(w, &image, &job->prepared, &job->result, error);
    scan_close(&image);
    TRY(status);
    result->dtype = choose_type(job);
    result->rank =
        scan_result_axes(&job->prepared.file, &job->result, result->shape, &job->channels_last);
    const int64_t bytes = job->value_bytes * shape_values(job->result.shape);
    job->values = memory_alloc(bytes);
    return job->values ? PLEAT_OK : FAIL_MEMORY(error, bytes, "the result");
}

static void keep_labels(const array_job *job, int64_t first, const uint16_t *classes)
{
    for (int64_t x = 0; x < job->result.shape.w; x++) {
        const int32_t label = job->labels[classes[x]];
        if (job->value_bytes == 1)
            ((uint8_t *)job->values)[first + x] = (uint8_t)label;
        else if (job->value_bytes == 2)
            ((uint16_t *)job->values)[first + x] = (uint16_t)label;
        else
            ((int32_t *)job->values)[first + x] = label;
    }
}

static pleat_status keep_row(void *user, int64_t row, const void *voxels, pleat_error *error)
{
    const array_job *job = user;
    const tensor_shape s = job->result.shape;
    const float *pixels = voxels;
    float *image = (float *)job->values;
    if (job->result.classes > 0)
        keep_labels(job, row * s.w, voxels);
    else if (job->channels_last)
        floats_copy(image + row * s.w * s.c, pixels, s.w * s.c);
    else
        for (int64_t c = 0; c < s.c; c++)
            for (int64_t x = 0; x < s.w; x++)
                image[c * shape_pixels(s) + row * s.w + x] = pixels[x * s.c + c];
    return PLEAT_OK;
}

pleat_status windows_predict_array(pleat_windows *w, const pleat_array *image,
                                   const double *spacing, pleat_array *result, pleat_error *error)
{
    array_job job = {0};
    pleat_array made = {.size = sizeof made};
    pleat_status status =
        windows_agree(w, open_array(w, image, spacing, &job, &made, error), error);
    if (status == PLEAT_OK)
        status = windows_predict_scan(w, &job.prepared, AS_SAVED,
                                      &(row_sink){keep_row, &job, job.result.has_gaps}, error);
    prepared_close(&job.prepared);
    if (status != PLEAT_OK) {
        free(job.values);
        return status;
    }
    comm_broadcast(&w->context->world, job.values, job.value_bytes * shape_values(job.result.shape),
                   0);
    made.values = job.values;
    *result = made;
    return PLEAT_OK;
}
