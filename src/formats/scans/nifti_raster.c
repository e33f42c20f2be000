#include "formats/scans/nifti_raster.h"

#include "base/memory.h"
#include "formats/scans/nifti_header.h"
#include "formats/scans/source.h"

enum { MOST_DIMENSIONS = 7, EXTENSION_UNIT = 16 };
#define MOST_EXTENSION_BYTES (64 * MIB)

static void release(void *owned)
{
    if (owned)
        scan_close(owned);
    free(owned);
}

static pleat_status read_rows(const raster *image, int64_t plane, range rows, char *to,
                              int64_t row_bytes, pleat_error *error)
{
    const scan *file = image->owned;
    const scan_source *source = file->source;
    const raster *array = &source->array;
    const int size = image->shape.value_bytes;
    TRY(array->read(array, plane % file->shape.d * array->shape.channels + plane / file->shape.d,
                    rows, to, row_bytes, error));
    for (int64_t y = 0; (source->scale != 1 || source->offset != 0) && y < range_size(rows);
         y++, to += row_bytes)
        for (int64_t x = 0; x < image->shape.w; x++)
            set_real_at(to, size, x, real_at(to, size, x) * source->scale + source->offset);
    return PLEAT_OK;
}

pleat_status nifti_open_raster(const char *path, raster *image, pleat_error *error)
{
    *image = (raster){.read = read_rows, .concurrent = true, .format = RASTER_NIFTI, release};
    scan *const file = image->owned = memory_zeroed(1, sizeof *file);
    if (!file)
        return FAIL_MEMORY(error, sizeof *file, path);
    TRY(scan_open(path, &(scan_options){0}, file, error));
    TRY(file->source->load(file, error));
    file->source->load = NULL;
    const nifti_2_header *f = file->source->nifti;
    const tensor_shape s = file->shape;
    image->type = file->type;
    image->shape =
        (raster_shape){s.c * s.d, 1, s.h, s.w, .value_bytes = raster_value_bytes(file->type)};
    if (file->is_rgb)
        stack_add_axis(&image->shape.stack, s.c, 'C');
    for (int64_t i = file->is_rgb ? min64(f->dim[0], 3) : f->dim[0]; i >= 3; i--)
        stack_add_axis(&image->shape.stack, f->dim[i],
                       i == 3   ? DEPTH_AXIS
                       : i == 4 ? 'T'
                                : UNNAMED_AXIS);
    image->shape.has_pages = image->shape.stack.rank > 0;
    return PLEAT_OK;
}

/* Keeps the extensions that are whole, in this processor's byte order. Returns their bytes. */
static int64_t tidy_extensions(char *bytes, int64_t size, bool swapped)
{
    int64_t at = 0;
    while (at + EXTENSION_UNIT <= size) {
        uint32_t head[2]; /* its size, and its code */
        memcpy(head, bytes + at, sizeof head);
        for (int i = 0; swapped && i < 2; i++)
            head[i] = __builtin_bswap32(head[i]);
        if (head[0] == 0 || head[0] % EXTENSION_UNIT != 0 || head[0] > size - at)
            break;
        memcpy(bytes + at, head, sizeof head);
        at += head[0];
    }
    return at;
}

static int64_t header_end(const scan *file)
{
    return file->source->nifti_version == 1 ? NIFTI_1_START : NIFTI_2_START;
}

/* `size` starts as the room between the header and the voxels. */
static pleat_status read_extensions(const scan *file, char *to, int64_t *size, pleat_error *error)
{
    char header[NIFTI_2_START];
    reader in;
    pleat_status status = reader_open(file->path, &in, error);
    if (status == PLEAT_OK)
        status = reader_bytes(&in, header, header_end(file), error);
    if (status == PLEAT_OK)
        status = reader_bytes(&in, to, *size, error);
    reader_close(&in);
    TRY(status);
    *size = header[header_end(file) - 4] ? tidy_extensions(to, *size, file->type.big_endian) : 0;
    return PLEAT_OK;
}

/* The source's header, but for what told of its stored values. */
static nifti_2_header fields_of(const raster_result *result)
{
    const raster *source = result->source;
    nifti_2_header f = {.pixdim = {1, 1, 1, 1, 1, 1, 1, 1}};
    if (source->format == RASTER_NIFTI) {
        f = *((const scan *)source->owned)->source->nifti;
        nifti_start_at(&f, (const int64_t[]){result->across, result->down, result->behind});
    }
    double spacing[SPATIAL_AXES] = {0};
    if (source->tiff)
        scan_find_tiff_spacing(source, DEPTH_AXIS, spacing);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (spacing[axis] > 0) {
            f.pixdim[SPATIAL_AXES - axis] = spacing[axis];
            f.xyzt_units = NIFTI_UNITS_MM;
        }
    }
    if (f.intent_code == NIFTI_INTENT_LABEL || f.intent_code == NIFTI_INTENT_NEURONAME)
        f.intent_code = NIFTI_INTENT_NONE;
    if (result->behind != 0 || result->down != 0 || result->across != 0)
        f.slice_start = f.slice_end = f.slice_code = 0;
    f.datatype = result->shape.value_bytes == 8 ? DT_FLOAT64 : DT_FLOAT32;
    f.bitpix = (int16_t)(8 * result->shape.value_bytes);
    f.scl_slope = 1;
    f.scl_inter = f.cal_min = f.cal_max = 0;
    return f;
}

/* The third axis is one of space, so it has a size of 1 unless the depth is next to the height. */
static pleat_status set_sizes(const raster_result *result, const char *path, nifti_2_header *f,
                              pleat_error *error)
{
    int64_t sizes[PLEAT_MAX_RANK];
    const int rank = raster_sizes(&result->shape, sizes);
    const raster_shape *from = &result->source->shape;
    const volume_axis depth = raster_depth(from);
    const bool skips = rank > 2 && (depth.index < 0 || depth.step > 1);
    if (rank + skips > MOST_DIMENSIONS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: NIfTI has room for %d axes; save as .npy",
                    path, MOST_DIMENSIONS);
    const int64_t before = result->source->format == RASTER_NIFTI ? f->dim[0] : 0;
    f->dim[0] = rank + skips;
    for (int i = 1, axis = rank; i <= MOST_DIMENSIONS; i++) {
        f->dim[i] = axis > 0 && !(skips && i == 3) ? sizes[--axis] : 1;
        if (i > before && i <= f->dim[0] && !(f->pixdim[i] > 0))
            f->pixdim[i] = 1;
    }
    return PLEAT_OK;
}

pleat_status nifti_result_header(const raster_result *result, const char *path, char **header,
                                 int64_t *size, pleat_error *error)
{
    const scan *file = result->source->format == RASTER_NIFTI ? result->source->owned : NULL;
    nifti_2_header f = fields_of(result);
    TRY(set_sizes(result, path, &f, error));
    int version = file ? file->source->nifti_version : 1;
    for (int i = 1; i <= MOST_DIMENSIONS; i++)
        version = f.dim[i] > INT16_MAX ? 2 : version;
    int64_t extensions = file && !file->source->data_path
                             ? clamp64(f.vox_offset - header_end(file), 0, MOST_EXTENSION_BYTES)
                             : 0;
    *header = memory_alloc(NIFTI_2_START + extensions);
    if (!*header)
        return FAIL_MEMORY(error, NIFTI_2_START + extensions, path);
    if (extensions > 0)
        TRY(read_extensions(file, *header + NIFTI_2_START, &extensions, error));
    *size = nifti_store_fields(f, version, extensions, *header);
    memmove(*header + *size, *header + NIFTI_2_START, (size_t)extensions);
    *size += extensions;
    return PLEAT_OK;
}
