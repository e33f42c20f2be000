#include "data/cases/reader.h"

#include "base/memory.h"
#include "base/parallel_try.h"
#include "data/cases/slabs.h"

pleat_status case_reader_open(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                              case_reader *in, pleat_error *error)
{
    *in = (case_reader){0};
    TRY(answer_open(data, index, how, ON_MODEL_GRID, &in->answer, error));
    TRY(prepared_open_case(data, index, how, &in->image, error));
    const tensor_shape shape = in->image.grid.shape;
    const int64_t floats = max64(region_values(slab_at(shape, 0)),
                                 region_values(slab_at(in->answer.scan.grid.shape, 0)));
    in->values = floats_alloc(floats);
    in->classes = memory_alloc(slab_voxels(shape, 0) * (int64_t)sizeof *in->classes);
    return in->values && in->classes
               ? PLEAT_OK
               : FAIL_MEMORY(error, 2 * float_bytes(floats), in->image.file.path);
}

void case_reader_close(case_reader *in)
{
    prepared_close(&in->image);
    answer_close(&in->answer);
    free(in->values);
    free(in->classes);
}

typedef struct {
    case_work *work;
    const void *job;
} lone_work;

static pleat_status work_alone(const void *shared, int64_t index, pleat_error *error)
{
    const lone_work *lone = shared;
    return lone->work(lone->job, index, 1, error);
}

pleat_status for_each_case(int threads, int64_t count, case_work *work, const void *job,
                           pleat_error *error)
{
    if (count >= threads)
        return parallel_try(threads_for_scans(threads), count, work_alone, &(lone_work){work, job},
                            error);
    for (int64_t i = 0; i < count; i++)
        TRY(work(job, i, threads, error));
    return PLEAT_OK;
}
