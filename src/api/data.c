#include <stdlib.h>

#include "api/api.h"
#include "base/save.h"
#include "data/folder.h"
#include "io/array.h"

pleat_status pleat_tensor_load(const char *path, pleat_tensor *tensor, pleat_error *error)
{
    REQUIRE(tensor);
    *tensor = (pleat_tensor){0};
    REQUIRE(path);
    file_array array;
    TRY(array_load(path, false, &array, error));
    tensor->rank = array.rank;
    tensor->values = array.floats;
    memcpy(tensor->shape, array.shape, sizeof array.shape);
    return PLEAT_OK;
}

pleat_status pleat_tensor_save(const char *path, const pleat_tensor *tensor, pleat_error *error)
{
    REQUIRE(path);
    REQUIRE(tensor);
    REQUIRE(tensor->values);
    return npy_save(path, tensor, error);
}

pleat_status pleat_check_writable(const char *path, pleat_error *error)
{
    REQUIRE(path);
    return check_savable(path, error);
}

/* Hands over a data set if filling it ended well, and clears it otherwise. */
static pleat_status deliver(pleat_status status, pleat_dataset *filled, pleat_dataset **dataset,
                            pleat_error *error)
{
    *dataset = status == PLEAT_OK ? malloc(sizeof *filled) : NULL;
    if (*dataset) {
        **dataset = *filled;
        return PLEAT_OK;
    }
    dataset_clear(filled);
    return status == PLEAT_OK ? FAIL_MEMORY(error, sizeof *filled, "a data set") : status;
}

pleat_status pleat_dataset_open(pleat_context *context, const char *path, pleat_split split,
                                pleat_dataset **dataset, pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(context);
    REQUIRE(path);
    if ((unsigned)split > PLEAT_SPLIT_HELD_OUT)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown split %d", (int)split);
    pleat_dataset data = {0};
    return deliver(dataset_load_folder(context, path, split, &data, error), &data, dataset, error);
}

pleat_status pleat_dataset_open_images(const char *path, pleat_dataset **dataset,
                                       pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(path);
    pleat_dataset data = {0};
    return deliver(dataset_load_images(path, &data, error), &data, dataset, error);
}

void pleat_images_init(pleat_images *images, size_t size)
{
    sized_struct_give(images, size, &(pleat_images){0}, sizeof *images);
}

pleat_status pleat_dataset_from_memory(const pleat_images *images, pleat_dataset **dataset,
                                       pleat_error *error)
{
    REQUIRE(dataset);
    *dataset = NULL;
    REQUIRE(images);
    pleat_images taken = {0};
    TRY(sized_struct_take(images, &taken, sizeof taken, "pleat_images", error));
    pleat_dataset data = {0};
    return deliver(dataset_from_memory(&taken, &data, error), &data, dataset, error);
}

void pleat_dataset_destroy(pleat_dataset *dataset)
{
    if (dataset)
        dataset_clear(dataset);
    free(dataset);
}

void pleat_dataset_shape(const pleat_dataset *dataset, int64_t shape[4])
{
    shape[0] = dataset->n;
    shape[1] = dataset->shape.c;
    shape[2] = dataset->shape.h;
    shape[3] = dataset->shape.w;
}
