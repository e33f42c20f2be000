/* NIfTI and .npy results: a header and then the values, through gzip or not. */
#include <errno.h>
#include <fcntl.h>

#include "formats/array.h"
#include "formats/scans/mark.h"
#include "formats/scans/nifti_header.h"
#include "formats/scans/output.h"

static pleat_status failure(const scan_output *out, pleat_error *error)
{
    return FAIL_ERRNO(error, errno ? errno : ENOMEM, "write", out->file.path);
}

static pleat_status write_bytes(scan_output *out, const void *bytes, int64_t size,
                                pleat_error *error)
{
    errno = 0;
    return gzfwrite(bytes, (size_t)size, 1, out->state) == 1 ? PLEAT_OK : failure(out, error);
}

static pleat_status begin_stream(scan_output *out, const void *header, int64_t size,
                                 pleat_error *error)
{
    /* Looking only for runs of one byte is fastest, and suits bytes of labels and noisy floats. */
    const bool has_wide_labels = out->result.classes > 0 && out->type.size > 1;
    const char *const mode = !strstr(out->ending, ".gz") ? "wT" : has_wide_labels ? "w1" : "w1R";
    errno = 0;
    const int fd = fcntl(out->file.fd, F_DUPFD_CLOEXEC, 0);
    out->state = fd >= 0 ? gzdopen(fd, mode) : NULL;
    if (!out->state) {
        const pleat_status status = failure(out, error);
        if (fd >= 0)
            close(fd);
        return status;
    }
    gzbuffer(out->state, 128 * KIB);
    return write_bytes(out, header, size, error);
}

static pleat_status write_row(scan_output *out, const void *row, pleat_error *error)
{
    return write_bytes(out, row, output_row_bytes(out), error);
}

static pleat_status finish(scan_output *out, pleat_error *error)
{
    errno = 0;
    const int code = gzclose(out->state);
    out->state = NULL;
    return code == Z_OK ? PLEAT_OK : failure(out, error);
}

static void release(scan_output *out)
{
    gzclose(out->state);
}

/* The scan's own place in space, with nothing that describes its values. */
static nifti_2_header fields_like(const scan *like)
{
    nifti_2_header f = {.dim = {like->shape.d > 1 ? 3 : 2}, .pixdim = {1, 1, 1, 1, 1, 1, 1, 1}};
    const nifti_2_header *from = like->source->nifti;
    if (!from) {
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            if (like->geometry.spacing[axis] > 0) {
                f.pixdim[SPATIAL_AXES - axis] = like->geometry.spacing[axis];
                f.xyzt_units = NIFTI_UNITS_MM;
            }
        }
        return f;
    }
    f = *from;
    f.intent_code = f.slice_code = 0;
    f.intent_p1 = f.intent_p2 = f.intent_p3 = f.cal_min = f.cal_max = 0;
    memset(f.intent_name, 0, sizeof f.intent_name);
    memset(f.descrip, 0, sizeof f.descrip);
    memset(f.aux_file, 0, sizeof f.aux_file);
    return f;
}

static pleat_status begin_nifti(scan_output *out, pleat_error *error)
{
    const tensor_shape s = out->result.shape;
    const scan *like = out->like;
    nifti_2_header f = fields_like(like);
    nifti_resize_voxels(&f,
                        (const double[]){1 / output_zoom(out, AXIS_W), 1 / output_zoom(out, AXIS_H),
                                         1 / output_zoom(out, AXIS_D)});
    /* Channels go along the axis that has the scan's. Axes of size 1 stay if it has none. */
    const bool had_channels = like->source->nifti && like->source->channels > 1 && !like->is_rgb;
    int channel_axis = 4;
    while (had_channels && f.dim[channel_axis] == 1)
        channel_axis++;
    f.dim[0] = s.c > 1 ? channel_axis : had_channels ? 3 : max64(f.dim[0], s.d > 1 ? 3 : 2);
    for (int i = 1; i < COUNT_OF(f.dim); i++)
        f.dim[i] = i <= SPATIAL_AXES ? s.size[SPATIAL_AXES - i] : i == channel_axis ? s.c : 1;
    f.intent_code = s.c > 1 && channel_axis == 5 ? NIFTI_INTENT_VECTOR : NIFTI_INTENT_NONE;
    f.datatype = nifti_code_of_type(out->type);
    f.bitpix = (int16_t)(8 * out->type.size);
    f.scl_slope = 1;
    f.scl_inter = 0;
    const bool is_long = max64(max64(s.c, s.d), max64(s.h, s.w)) > INT16_MAX;
    char header[NIFTI_2_START];
    const int64_t size =
        nifti_store_fields(f, is_long || like->source->nifti_version == 2 ? 2 : 1, 0, header);
    memcpy(header + size - MARK_SIZE, NIFTI_MARK, MARK_SIZE);
    out->channel_rows = s.d * s.h;
    return begin_stream(out, header, size, error);
}

int scan_result_axes(const scan *like, const scan_result *result, int64_t sizes[1 + SPATIAL_AXES],
                     bool *channels_last)
{
    const tensor_shape s = result->shape;
    const channel_place own = like->source->channel_axis;
    const bool is_array = like->format == SCAN_NPY || like->format == SCAN_ARRAY;
    const bool has_axis = result->classes == 0 && (s.c > 1 || (is_array && own != NO_CHANNEL_AXIS));
    *channels_last = has_axis && own == CHANNELS_BEHIND;
    int rank = 0;
    if (has_axis && !*channels_last)
        sizes[rank++] = s.c;
    for (int axis = s.d > 1 ? AXIS_D : AXIS_H; axis < SPATIAL_AXES; axis++)
        sizes[rank++] = s.size[axis];
    if (*channels_last)
        sizes[rank++] = s.c;
    return rank;
}

static pleat_status begin_npy(scan_output *out, pleat_error *error)
{
    int64_t sizes[1 + SPATIAL_AXES];
    bool channels_last;
    const int rank = scan_result_axes(out->like, &out->result, sizes, &channels_last);
    out->channel_rows = channels_last ? 0 : out->result.shape.d * out->result.shape.h;
    const npy_header header = npy_make_header_of(out->type, rank, sizes);
    return begin_stream(out, header.bytes, header.size, error);
}

const output_format nifti_output = {false, begin_nifti, write_row, finish, release};
const output_format npy_output = {false, begin_npy, write_row, finish, release};
