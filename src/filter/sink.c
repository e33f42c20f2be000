#include "filter/sink.h"

#include <strings.h>

#include "base/memory.h"
#include "formats/array.h"
#include "formats/tiff.h"

pleat_status sink_of_path(const char *path, sink *out, pleat_error *error)
{
    const char *const slash = strrchr(path, '/'), *const dot = strrchr(slash ? slash : path, '.');
    *out = (sink){SINK_NPY, .path = path};
    if (dot && (strcasecmp(dot, ".tif") == 0 || strcasecmp(dot, ".tiff") == 0))
        out->kind = SINK_TIFF;
    else if (dot && strcasecmp(dot, ".png") == 0)
        out->kind = SINK_PNG;
    else if (dot && strcasecmp(dot, ".npy") != 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: the result's name must end in .npy, .tif, .tiff or .png", path);
    return PLEAT_OK;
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

static pleat_status begin_npy(sink *out, bool leads, pleat_error *error)
{
    int64_t shape[PLEAT_MAX_RANK];
    const int rank = problem_result_shape(out->problem, shape);
    const npy_header header = npy_make_header(out->problem->image.value_bytes, rank, shape);
    out->header_bytes = header.size;
    if (!leads)
        return PLEAT_OK;
    TRY(shared_file_reserve(&out->file, header.size + problem_result_bytes(out->problem), error));
    return shared_file_write(&out->file, 0, header.bytes, header.size, error);
}

static pleat_status begin_tiff(sink *out, bool leads, pleat_error *error)
{
    const filter_problem *problem = out->problem;
    out->header_bytes = TIFF_PIXELS_START;
    if (!leads)
        return PLEAT_OK;
    TRY(shared_file_reserve(&out->file, out->header_bytes + problem_result_bytes(problem), error));
    const tiff_result result = {problem_result_raster(problem), out->image, problem->down,
                                problem->across};
    return tiff_lay_out(&out->file.pending, &result, error);
}

pleat_status sink_begin(sink *out, const comm *group, const filter_problem *problem, int64_t memory,
                        pleat_error *error)
{
    const bool leads = group->rank == 0;
    out->problem = problem;
    if (out->kind == SINK_ARRAY)
        return PLEAT_OK;
    if (out->kind == SINK_PNG)
        return comm_agree(group, leads ? begin_picture(out, memory, error) : PLEAT_OK, error);
    TRY(shared_file_begin(group, out->path, &out->file, error));
    out->file_is_open = true;
    return comm_agree(group, (out->kind == SINK_NPY ? begin_npy : begin_tiff)(out, leads, error),
                      error);
}

pleat_status sink_finish(sink *out, const comm *group, pleat_status status, pleat_error *error)
{
    if (out->file_is_open)
        return shared_file_finish(&out->file, status, error);
    if (status == PLEAT_OK && out->kind == SINK_PNG && group->rank == 0) {
        const raster_shape shape = problem_result_raster(out->problem);
        status = picture_save(out->path, &shape, out->values, error);
    }
    return comm_agree(group, status, error);
}

void sink_free(sink *out)
{
    if (out->kind == SINK_PNG)
        free(out->values);
}

int64_t sink_offset(const sink *out, int64_t filter, int64_t plane, int64_t row)
{
    const raster_shape *in = &out->problem->image;
    return out->header_bytes +
           (filter * raster_planes(in) + plane) * problem_plane_bytes(out->problem) +
           row * out->problem->q * in->value_bytes;
}
