#include <math.h>

#include "base/memory.h"
#include "formats/scan_gaps.h"
#include "formats/scans/source.h"
#include "formats/tiff_reader.h"

enum { MOST_BAND_VALUES = 16 << 20, MOST_BAND_ROWS = 512 };

/* Leaves the band's first channel NaN only where all are. */
static pleat_status read_band(gap_reader *in, int64_t z, int64_t y, pleat_error *error)
{
    const tensor_shape s = in->image->shape;
    const int64_t rows = clamp64(MOST_BAND_VALUES / (s.c * s.w), 1, min64(s.h, MOST_BAND_ROWS));
    if (!in->band && !(in->band = floats_alloc(s.c * rows * s.w)))
        return FAIL_MEMORY(error, float_bytes(s.c * rows * s.w), in->image->path);
    const tensor_region region = {{0, s.c},
                                  {{z, z + 1}, block_range(y / rows, rows, s.h), {0, s.w}}};
    TRY(scan_read(in->image, region, in->band, error));
    in->plane = z;
    in->rows = region.axes[AXIS_H];
    const int64_t count = range_size(in->rows) * s.w;
    for (int64_t c = 1; c < s.c; c++)
        for (int64_t i = 0; i < count; i++)
            in->band[i] = isnan(in->band[i]) ? in->band[c * count + i] : in->band[i];
    return PLEAT_OK;
}

pleat_status gaps_in_row(gap_reader *in, int64_t z, int64_t y, const float **row,
                         pleat_error *error)
{
    if (!in->band || z != in->plane || y < in->rows.first || y >= in->rows.end)
        TRY(read_band(in, z, y, error));
    *row = in->band + (y - in->rows.first) * in->image->shape.w;
    return PLEAT_OK;
}

void gap_reader_close(gap_reader *in)
{
    free(in->band);
    in->band = NULL;
}

static pleat_status search(gap_reader *in, bool *found, pleat_error *error)
{
    const tensor_shape s = in->image->shape;
    for (int64_t i = 0; i < s.d * s.h && !*found; i++) {
        const float *row;
        TRY(gaps_in_row(in, i / s.h, i % s.h, &row, error));
        int missing = 0;
#pragma omp simd reduction(| : missing)
        for (int64_t x = 0; x < s.w; x++)
            missing |= isnan(row[x]);
        *found = missing;
    }
    return PLEAT_OK;
}

pleat_status scan_has_gaps(scan *image, bool *has_gaps, pleat_error *error)
{
    const scan *first = scan_first_file(image);
    const tiff_reader *tiff = first->source->tiff.tiff;
    *has_gaps = tiff && (tiff_no_data_text(tiff).length > 0 || tiff->pages->mask);
    if (*has_gaps || first->type.kind != ELEMENT_FLOAT)
        return PLEAT_OK;
    gap_reader in = {.image = image};
    const pleat_status status = search(&in, has_gaps, error);
    gap_reader_close(&in);
    return status;
}

double scan_gap_value(const scan *image)
{
    const tiff_reader *tiff = scan_first_file(image)->source->tiff.tiff;
    const slice text = tiff ? tiff_no_data_text(tiff) : (slice){0};
    double value;
    return text.length > 0 && slice_to_real(text, &value) ? value : NAN;
}
