/* Opening a NIfTI file as a scan. */
#include <strings.h>

#include "base/memory.h"
#include "formats/directory.h"
#include "formats/scans/nifti_header.h"
#include "formats/scans/source.h"

enum { MOST_DIMENSIONS = 7 };

/* Channels are along the fourth axis, as in the Decathlon, or the fifth, as the standard has them.
 * `samples` is how many bytes an RGB voxel has, and otherwise 1. */
static pleat_status find_shape(const nifti_2_header *f, int samples, scan *image,
                               pleat_error *error)
{
    int64_t sizes[MOST_DIMENSIONS], count;
    bool sane = f->dim[0] >= 1 && f->dim[0] <= MOST_DIMENSIONS;
    int further_axes = samples > 1;
    for (int i = 0; i < MOST_DIMENSIONS; i++) {
        sizes[i] = i < f->dim[0] ? f->dim[1 + i] : 1;
        sane = sane && sizes[i] >= 1 && sizes[i] <= MAX_DIMENSION;
        further_axes += i >= SPATIAL_AXES && sizes[i] > 1;
    }
    if (!sane || !checked_product(sizes, MOST_DIMENSIONS, &count) || f->vox_offset < 0 ||
        f->vox_offset > MAX_ELEMENTS)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: damaged NIfTI header, with an impossible dim or vox_offset; fetch the "
                    "file again",
                    image->path);
    if (further_axes > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: its %s%s voxels have more than one axis beside those of space; save each "
                    "time point as a file of its own",
                    image->path, format_sizes(sizes, (int)f->dim[0]).chars,
                    samples > 1 ? " RGB" : "");
    image->shape = (tensor_shape){samples > 1 ? 3 : count / (sizes[0] * sizes[1] * sizes[2]),
                                  .size = {sizes[2], sizes[1], sizes[0]}};
    return PLEAT_OK;
}

static bool take_affine(nifti_dmat44 affine, double unit, scan *image)
{
    scan_geometry *g = &image->geometry;
    for (int i = 0; i < 3; i++) {
        g->origin[i] = unit * affine.m[i][3];
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            g->steps[axis][i] = unit * affine.m[i][AXIS_W - axis];
    }
    /* A single slice may have no step to a next one. Its normal stands in. */
    double *const normal = g->steps[AXIS_D];
    const double *const across = g->steps[AXIS_W], *const down = g->steps[AXIS_H];
    if (image->shape.d == 1 && normal[0] == 0 && normal[1] == 0 && normal[2] == 0)
        for (int i = 0; i < 3; i++)
            normal[i] =
                across[(i + 1) % 3] * down[(i + 2) % 3] - across[(i + 2) % 3] * down[(i + 1) % 3];
    return geometry_from_steps(g);
}

/* The sform comes before the qform, as in nibabel. With neither, there is only a spacing. */
static pleat_status find_geometry(const nifti_2_header *f, scan *image, pleat_error *error)
{
    const double unit = nifti_millimetres(f);
    if ((f->sform_code > 0 && take_affine(nifti_sform(f), unit, image)) ||
        (f->qform_code > 0 && take_affine(nifti_qform(f), unit, image)))
        return PLEAT_OK;
    if (f->sform_code > 0 || f->qform_code > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its %s is flat or not finite, and so gives no place in space; correct it, "
                    "or set its code to 0",
                    image->path, f->sform_code > 0 ? "sform" : "qform");
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const double spacing = unit * fabs(f->pixdim[SPATIAL_AXES - axis]);
        image->geometry.spacing[axis] = isfinite(spacing) ? spacing : 0;
    }
    return PLEAT_OK;
}

/* Of NAME.hdr or NAME.hdr.gz: NAME.img, or else NAME.img.gz. */
static pleat_status find_image_file(scan *image, pleat_error *error)
{
    const char *const path = image->path;
    const size_t stem = strlen(path) - (size_t)scan_ending_length(path);
    if (strncasecmp(path + stem, ".hdr", 4) != 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: a NIfTI header without voxels; name it NAME.hdr, beside its NAME.img",
                    path);
    const char *const ending = path[stem + 1] == 'H' ? ".IMG" : ".img";
    path_text name;
    snprintf(name.chars, sizeof name.chars, "%.*s%s.gz", (int)stem, path, ending);
    const bool has_packed = access(name.chars, F_OK) == 0;
    char *const packed_ending = strrchr(name.chars, '.');
    *packed_ending = '\0';
    if (has_packed && access(name.chars, F_OK) != 0)
        *packed_ending = '.';
    image->source->data_path = strdup(name.chars);
    return image->source->data_path ? PLEAT_OK : FAIL_MEMORY(error, KIB, path);
}

static pleat_status find_voxels_beside(scan *image, int64_t offset, int64_t bytes,
                                       pleat_error *error)
{
    TRY(find_image_file(image, error));
    reader in;
    pleat_status status = reader_open(image->source->data_path, &in, error);
    if (status == PLEAT_OK)
        status = scan_find_array(image, &in, offset, bytes, error);
    reader_close(&in);
    return status;
}

pleat_status scan_open_nifti(reader *in, scan *image, pleat_error *error)
{
    scan_source *source = image->source;
    nifti_2_header *const f = source->nifti = malloc(sizeof *f);
    if (!f)
        return FAIL_MEMORY(error, sizeof *f, image->path);
    nifti_kind kind;
    TRY(nifti_read_fields(in, f, &kind, error));
    source->nifti_version = kind.version;
    image->format = SCAN_NIFTI;
    image->type = nifti_type_of_code(f->datatype);
    image->type.big_endian = kind.big_endian;
    if (image->type.size == 0)
        return FAIL(
            error, PLEAT_ERROR_UNSUPPORTED,
            "%s: its voxels are of NIfTI's type %d (%s); save it with real numbers of up to "
            "64 bits",
            image->path, f->datatype, nifti_datatype_string(f->datatype));
    int voxel_bytes, swapped_bytes;
    nifti_datatype_sizes(f->datatype, &voxel_bytes, &swapped_bytes);
    const int samples = voxel_bytes / image->type.size;
    TRY(find_shape(f, samples, image, error));
    TRY(find_geometry(f, image, error));
    image->is_rgb = samples > 1;
    if (!image->is_rgb && isfinite(f->scl_slope) && f->scl_slope != 0) {
        source->scale = f->scl_slope;
        source->offset = isfinite(f->scl_inter) ? f->scl_inter : 0;
    }

    const tensor_shape s = image->shape;
    source->channel_axis = s.c > 1 ? CHANNELS_IN_FRONT : NO_CHANNEL_AXIS;
    scan_set_array(image, image->type, NULL,
                   (const int64_t[]){image->is_rgb ? 1 : shape_pixels(s), s.h * s.w * samples,
                                     s.w * samples, samples});
    const int64_t bytes = shape_pixels(s) * voxel_bytes * (image->is_rgb ? 1 : s.c);
    if (!kind.has_voxels)
        return find_voxels_beside(image, f->vox_offset, bytes, error);
    /* Some programs leave the offset at 0. */
    const int64_t start = kind.version == 1 ? NIFTI_1_START : NIFTI_2_START;
    return scan_find_array(image, in, f->vox_offset < in->position ? start : f->vox_offset, bytes,
                           error);
}
