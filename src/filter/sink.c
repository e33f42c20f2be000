#include "filter/sink.h"

#include <strings.h>

#include "base/memory.h"
#include "io/array.h"
#include "io/tiff.h"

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

/* With each filter's pages in turn. */
static raster_shape result_shape(const filter_problem *problem)
{
    raster_shape shape = problem->image;
    shape.pages *= problem->k;
    shape.h = problem->p;
    shape.w = problem->q;
    return shape;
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
    int64_t shape[5];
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
    const raster_shape shape = result_shape(out->problem);
    out->page_offsets = memory_zeroed(shape.pages, sizeof *out->page_offsets);
    if (!out->page_offsets)
        return FAIL_MEMORY(error, shape.pages * 8, out->path);
    if (!leads)
        return PLEAT_OK;
    TRY(shared_file_reserve(&out->file, problem_result_bytes(out->problem), error));
    return tiff_lay_out(&out->file.pending, &shape, out->page_offsets, error);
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
    TRY(comm_agree(group, (out->kind == SINK_NPY ? begin_npy : begin_tiff)(out, leads, error),
                   error));
    if (out->kind == SINK_TIFF)
        comm_broadcast(group, out->page_offsets, result_shape(problem).pages * 8, 0);
    return PLEAT_OK;
}

pleat_status sink_finish(sink *out, const comm *group, pleat_status status, pleat_error *error)
{
    if (out->file_is_open)
        return shared_file_finish(&out->file, status, error);
    if (status == PLEAT_OK && out->kind == SINK_PNG && group->rank == 0) {
        const raster_shape shape = result_shape(out->problem);
        status = picture_save(out->path, &shape, out->values, error);
    }
    return comm_agree(group, status, error);
}

void sink_free(sink *out)
{
    if (out->kind == SINK_PNG)
        free(out->values);
    free(out->page_offsets);
}

int64_t sink_offset(const sink *out, int64_t filter, int64_t plane, int64_t row)
{
    const raster_shape *in = &out->problem->image;
    const int64_t plane_bytes = problem_plane_bytes(out->problem);
    const int64_t page = filter * in->pages + plane / in->channels;
    const int64_t start = out->page_offsets ? out->page_offsets[page]
                                            : out->header_bytes + page * in->channels * plane_bytes;
    return start + plane % in->channels * plane_bytes + row * out->problem->q * in->value_bytes;
}
