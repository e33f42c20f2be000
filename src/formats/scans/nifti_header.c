#include "formats/scans/nifti_header.h"

enum { SIZE_1 = sizeof(nifti_1_header), SIZE_2 = sizeof(nifti_2_header) };

/* The numbers that both versions have, apart from the arrays and the place of the voxels. */
#define SHARED_FIELDS(COPY)                                                                    \
    COPY(datatype), COPY(bitpix), COPY(scl_slope), COPY(scl_inter), COPY(qform_code),          \
        COPY(sform_code), COPY(quatern_b), COPY(quatern_c), COPY(quatern_d), COPY(qoffset_x),  \
        COPY(qoffset_y), COPY(qoffset_z), COPY(xyzt_units), COPY(intent_code), COPY(dim_info), \
        COPY(cal_min), COPY(cal_max), COPY(intent_p1), COPY(intent_p2), COPY(intent_p3),       \
        COPY(toffset), COPY(slice_start), COPY(slice_end), COPY(slice_code), COPY(slice_duration)
#define SHARED_TEXTS(COPY) COPY(descrip), COPY(aux_file), COPY(intent_name)
#define COPY_TEXT(field) memcpy(to.field, from->field, sizeof to.field)
#define CONVERT(field) to.field = (__typeof__(to.field))from->field

static nifti_2_header widened(const nifti_1_header *from)
{
    nifti_2_header to = {0};
    SHARED_FIELDS(CONVERT);
    SHARED_TEXTS(COPY_TEXT);
    for (int i = 0; i < 8; i++)
        CONVERT(dim[i]), CONVERT(pixdim[i]);
    for (int i = 0; i < 4; i++)
        CONVERT(srow_x[i]), CONVERT(srow_y[i]), CONVERT(srow_z[i]);
    to.vox_offset = from->vox_offset >= 0 && from->vox_offset < (float)MAX_ELEMENTS
                        ? (int64_t)from->vox_offset
                        : -1;
    return to;
}

static nifti_1_header narrowed(const nifti_2_header *from)
{
    nifti_1_header to = {
        .sizeof_hdr = SIZE_1, .vox_offset = (float)from->vox_offset, .magic = "n+1"};
    SHARED_FIELDS(CONVERT);
    SHARED_TEXTS(COPY_TEXT);
    for (int i = 0; i < 8; i++)
        CONVERT(dim[i]), CONVERT(pixdim[i]);
    for (int i = 0; i < 4; i++)
        CONVERT(srow_x[i]), CONVERT(srow_y[i]), CONVERT(srow_z[i]);
    return to;
}

static nifti_kind kind_of(const reader *in)
{
    uint32_t size = 0;
    if (in->head_size >= (int64_t)sizeof size)
        memcpy(&size, in->head, sizeof size);
    const bool big_endian = size > UINT16_MAX;
    size = big_endian ? __builtin_bswap32(size) : size;
    return (nifti_kind){size == SIZE_1 ? 1 : size == SIZE_2 ? 2 : 0, big_endian, false};
}

bool is_nifti(const reader *in)
{
    return kind_of(in).version > 0;
}

pleat_status nifti_read_fields(reader *in, nifti_2_header *fields, nifti_kind *kind,
                               pleat_error *error)
{
    union {
        nifti_1_header first;
        nifti_2_header second;
    } stored;
    *kind = kind_of(in);
    const bool is_first = kind->version == 1;
    TRY(reader_bytes(in, &stored, is_first ? SIZE_1 : SIZE_2, error));
    const char *const magic = is_first ? stored.first.magic : stored.second.magic;
    if (magic[0] != 'n' || (magic[1] != '+' && magic[1] != 'i') ||
        magic[2] != '0' + kind->version || magic[3])
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: %s", in->path,
                    is_first ? "an Analyze 7.5 header, which does not tell left from right; "
                               "convert it to NIfTI"
                             : "damaged NIfTI-2 header; fetch the file again");
    kind->has_voxels = magic[1] == '+';
    if (kind->big_endian)
        swap_nifti_header(&stored, kind->version);
    *fields = is_first ? widened(&stored.first) : stored.second;
    return PLEAT_OK;
}

int64_t nifti_store_fields(nifti_2_header fields, int version, int64_t extension_bytes,
                           char bytes[NIFTI_2_START])
{
    memset(bytes, 0, NIFTI_2_START);
    bytes[version == 1 ? SIZE_1 : SIZE_2] = extension_bytes > 0 ? 1 : 0;
    fields.vox_offset = (version == 1 ? NIFTI_1_START : NIFTI_2_START) + extension_bytes;
    if (version == 1) {
        const nifti_1_header first = narrowed(&fields);
        memcpy(bytes, &first, sizeof first);
        return NIFTI_1_START;
    }
    fields.sizeof_hdr = SIZE_2;
    memcpy(fields.magic, "n+2\0\r\n\032\n", sizeof fields.magic);
    memcpy(bytes, &fields, sizeof fields);
    return NIFTI_2_START;
}

nifti_dmat44 nifti_qform(const nifti_2_header *f)
{
    return nifti_quatern_to_dmat44(f->quatern_b, f->quatern_c, f->quatern_d, f->qoffset_x,
                                   f->qoffset_y, f->qoffset_z, fabs(f->pixdim[1]),
                                   fabs(f->pixdim[2]), fabs(f->pixdim[3]), f->pixdim[0]);
}

nifti_dmat44 nifti_sform(const nifti_2_header *f)
{
    nifti_dmat44 form = {.m[3][3] = 1};
    for (int i = 0; i < 4; i++) {
        form.m[0][i] = f->srow_x[i];
        form.m[1][i] = f->srow_y[i];
        form.m[2][i] = f->srow_z[i];
    }
    return form;
}

/* The outer corner of the first voxel stays where it is. */
static nifti_dmat44 resized(nifti_dmat44 form, const double sizes[3])
{
    for (int row = 0; row < 3; row++) {
        for (int axis = 0; axis < 3; axis++) {
            if (sizes[axis] == 1)
                continue;
            form.m[row][3] += form.m[row][axis] * (sizes[axis] - 1) / 2;
            form.m[row][axis] *= sizes[axis];
        }
    }
    return form;
}

static void set_forms(nifti_2_header *f, nifti_dmat44 q, nifti_dmat44 s)
{
    f->qoffset_x = q.m[0][3];
    f->qoffset_y = q.m[1][3];
    f->qoffset_z = q.m[2][3];
    for (int i = 0; i < 4; i++) {
        f->srow_x[i] = s.m[0][i];
        f->srow_y[i] = s.m[1][i];
        f->srow_z[i] = s.m[2][i];
    }
}

void nifti_resize_voxels(nifti_2_header *f, const double sizes[3])
{
    set_forms(f, resized(nifti_qform(f), sizes), resized(nifti_sform(f), sizes));
    for (int axis = 0; axis < 3; axis++)
        f->pixdim[1 + axis] *= sizes[axis];
}

static nifti_dmat44 moved(nifti_dmat44 form, const int64_t voxel[3])
{
    for (int row = 0; row < 3; row++)
        for (int axis = 0; axis < 3; axis++)
            form.m[row][3] += voxel[axis] ? form.m[row][axis] * (double)voxel[axis] : 0;
    return form;
}

void nifti_start_at(nifti_2_header *f, const int64_t voxel[3])
{
    set_forms(f, moved(nifti_qform(f), voxel), moved(nifti_sform(f), voxel));
}

double nifti_millimetres(const nifti_2_header *fields)
{
    const int unit = XYZT_TO_SPACE(fields->xyzt_units);
    return unit == NIFTI_UNITS_METER ? 1000 : unit == NIFTI_UNITS_MICRON ? 0.001 : 1;
}

static const struct {
    int16_t code;
    element_type type;
} types[] = {
    {DT_UINT8, {ELEMENT_UNSIGNED, 1, false}},  {DT_INT8, {ELEMENT_SIGNED, 1, false}},
    {DT_UINT16, {ELEMENT_UNSIGNED, 2, false}}, {DT_INT16, {ELEMENT_SIGNED, 2, false}},
    {DT_UINT32, {ELEMENT_UNSIGNED, 4, false}}, {DT_INT32, {ELEMENT_SIGNED, 4, false}},
    {DT_UINT64, {ELEMENT_UNSIGNED, 8, false}}, {DT_INT64, {ELEMENT_SIGNED, 8, false}},
    {DT_FLOAT32, {ELEMENT_FLOAT, 4, false}},   {DT_FLOAT64, {ELEMENT_FLOAT, 8, false}},
    {DT_RGB24, {ELEMENT_UNSIGNED, 1, false}},  {DT_RGBA32, {ELEMENT_UNSIGNED, 1, false}},
};

int16_t nifti_code_of_type(element_type type)
{
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].type.kind == type.kind && types[i].type.size == type.size)
            return types[i].code;
    return DT_UNKNOWN;
}

element_type nifti_type_of_code(int code)
{
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code)
            return types[i].type;
    return (element_type){0};
}
