#include "filter/sink.h"

#include <strings.h>

#include "base/memory.h"
#include "formats/array.h"
#include "formats/fits.h"
#include "formats/opened_file.h"
#include "formats/scans/nifti_raster.h"
#include "formats/tiff.h"

static const struct {
    const char *ending;
    sink_kind kind;
} endings[] = {{".npy", SINK_NPY},     {".tif", SINK_TIFF},     {".tiff", SINK_TIFF},
               {".png", SINK_PNG},     {".fits", SINK_FITS},    {".fit", SINK_FITS},
               {".fts", SINK_FITS},    {".fits.gz", SINK_FITS}, {".nii", SINK_NIFTI},
               {".nii.gz", SINK_NIFTI}};

pleat_status sink_of_path(const char *path, sink *out, pleat_error *error)
{
    const char *const slash = strrchr(path, '/');
    *out = (sink){SINK_NPY, .path = path};
    for (const char *dot = slash ? slash : path; (dot = strchr(dot, '.')); dot++) {
        for (int i = 0; i < COUNT_OF(endings); i++) {
            if (strcasecmp(dot, endings[i].ending) == 0) {
                *out = (sink){endings[i].kind, path, .gzipped = strchr(dot + 1, '.')};
                return PLEAT_OK;
            }
        }
    }
    if (strchr(slash ? slash : path, '.'))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: the result's name must end in .npy, .tif, .tiff, .fits, .fits.gz, .nii, "
                    ".nii.gz or .png",
                    path);
    return PLEAT_OK;
}

int sink_shape(const sink *out, int64_t *shape)
{
    const raster_shape result = problem_result_raster(out->problem);
    int64_t sizes[PLEAT_MAX_RANK];
    const int rank = raster_sizes(&result, sizes);
    for (int i = 0; i < rank; i++)
        shape[i] = sizes[out->reversed_axes ? rank - 1 - i : i];
    return rank;
}

static pleat_status begin_picture(sink *out, int64_t memory, pleat_error *error)
{
    const int64_t bytes = problem_result_bytes(out->problem);
    if (bytes > (memory ? memory : 1024 * MIB))
        return FAIL(error, PLEAT_ERROR_MEMORY,
                    "%s: a PNG needs the whole result of %.1f MiB in memory; save as .npy or .tif, "
                    "or raise the memory limit",
                    out->path, (double)bytes / MIB);
    TRY(check_savable(out->path, error));
    out->values = memory_alloc(bytes);
    return out->values ? PLEAT_OK : FAIL_MEMORY(error, bytes, out->path);
}

static int64_t values_end(const sink *out)
{
    return out->header_bytes + problem_result_bytes(out->problem);
}

static int64_t file_bytes(const sink *out)
{
    return round_up(values_end(out), out->kind == SINK_FITS ? FITS_BLOCK : 1);
}

static pleat_status write_bytes(const sink *out, int64_t offset, const void *bytes, int64_t size,
                                pleat_error *error)
{
    return out->gzipped ? spool_write(&out->unpacked, offset, bytes, size, error)
                        : shared_file_write(&out->file, offset, bytes, size, error);
}

/* Makes room for the file, and writes all of it but the values. */
static pleat_status lay_out(sink *out, const void *header, int64_t size, int64_t memory,
                            pleat_error *error)
{
    static const char zeros[FITS_BLOCK];
    out->header_bytes = size;
    if (out->gzipped)
        TRY(check_savable(out->path, error));
    TRY(out->gzipped ? spool_open(out->path, file_bytes(out), memory ? 0 : SPOOL_MEMORY_BYTES,
                                  &out->unpacked, error)
                     : shared_file_reserve(&out->file, file_bytes(out), error));
    if (file_bytes(out) > values_end(out))
        TRY(write_bytes(out, values_end(out), zeros, file_bytes(out) - values_end(out), error));
    return header ? write_bytes(out, 0, header, size, error) : PLEAT_OK;
}

static pleat_status begin_file(sink *out, int64_t memory, pleat_error *error)
{
    const filter_problem *problem = out->problem;
    const raster_result result = {problem_result_raster(problem), out->image, problem->down,
                                  problem->across, problem->behind};
    if (out->kind == SINK_TIFF) {
        TRY(lay_out(out, NULL, TIFF_PIXELS_START, memory, error));
        return tiff_lay_out(&out->file.pending, &result, error);
    }
    if (out->kind == SINK_NPY) {
        int64_t shape[PLEAT_MAX_RANK];
        npy_header header =
            npy_make_header(problem->image.value_bytes, sink_shape(out, shape), shape);
        if (out->reversed_axes)
            npy_make_column_major(&header);
        return lay_out(out, header.bytes, header.size, memory, error);
    }
    char *header = NULL;
    int64_t size;
    pleat_status status = (out->kind == SINK_FITS ? fits_result_header : nifti_result_header)(
        &result, out->path, &header, &size, error);
    if (status == PLEAT_OK)
        status = lay_out(out, header, size, memory, error);
    free(header);
    return status;
}

pleat_status sink_begin(sink *out, const comm *group, const filter_problem *problem, int64_t memory,
                        pleat_error *error)
{
    out->problem = problem;
    if (out->kind == SINK_ARRAY)
        return PLEAT_OK;
    if (!sink_is_gathered(out)) {
        TRY(shared_file_begin(group, out->path, &out->file, error));
        out->file_is_open = true;
    }
    TRY(comm_agree(group,
                   group->rank > 0
                       ? PLEAT_OK
                       : (out->kind == SINK_PNG ? begin_picture : begin_file)(out, memory, error),
                   error));
    comm_broadcast(group, &out->header_bytes, sizeof out->header_bytes, 0);
    return PLEAT_OK;
}

pleat_status sink_finish(sink *out, const comm *group, pleat_status status, pleat_error *error)
{
    if (out->file_is_open)
        return shared_file_finish(&out->file, status, error);
    if (status == PLEAT_OK && out->kind == SINK_PNG && group->rank == 0) {
        const raster_shape shape = problem_result_raster(out->problem);
        status = picture_save(out->path, &shape, out->values, error);
    }
    if (status == PLEAT_OK && out->gzipped && group->rank == 0)
        status = spool_save_gzipped(&out->unpacked, file_bytes(out), out->path, error);
    return comm_agree(group, status, error);
}

void sink_free(sink *out)
{
    if (out->kind == SINK_PNG)
        free(out->values);
    spool_close(&out->unpacked);
}

int64_t sink_offset(const sink *out, int64_t filter, int64_t plane, int64_t row)
{
    const filter_problem *problem = out->problem;
    return out->header_bytes +
           (filter * problem_result_planes(problem) + plane) * problem_plane_bytes(problem) +
           row * problem->q * problem->image.value_bytes;
}

pleat_status sink_write(const sink *out, int64_t offset, char *values, int64_t bytes,
                        pleat_error *error)
{
    if (out->kind == SINK_FITS)
        fits_swap_values(values, bytes, out->problem->image.value_bytes);
    return write_bytes(out, offset, values, bytes, error);
}

pleat_status sink_read(const sink *out, int fd, int64_t offset, char *values, int64_t bytes,
                       pleat_error *error)
{
    if (sink_is_in_memory(out)) {
        memcpy(values, out->values + offset, (size_t)bytes);
        return PLEAT_OK;
    }
    TRY(out->gzipped ? spool_read(&out->unpacked, offset, values, bytes, error)
                     : read_at(fd, out->path, offset, values, bytes, error));
    if (out->kind == SINK_FITS)
        fits_swap_values(values, bytes, out->problem->image.value_bytes);
    return PLEAT_OK;
}
