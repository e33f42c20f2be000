/* A TIFF's pages as the planes and channels of a scan. */
#include <inttypes.h>

#include "base/memory.h"
#include "formats/scans/axes.h"
#include "formats/tiff.h"
#include "formats/tiff_reader.h"

/* A strip is decoded from its start, so one of more pixels than this is unpacked once. */
#define MOST_STRIP_PIXELS (4 * MIB)

static bool ends_in_alpha(const raster *tiff)
{
    uint16_t count = 0;
    const uint16_t *kinds;
    TIFFGetField(tiff->tiff->decoders->tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return tiff->shape.channels > 1 && count > 0 && kinds[count - 1] != EXTRASAMPLE_UNSPECIFIED;
}

static void find_palette(scan *image)
{
    const tiff_decoder *d = image->source->tiff.tiff->decoders;
    const uint16_t *red, *green, *blue;
    if (d->layout.photometric != PHOTOMETRIC_PALETTE || d->layout.bits > 8 ||
        !TIFFGetField(d->tiff, TIFFTAG_COLORMAP, &red, &green, &blue))
        return;
    image->palette.count = 1 << d->layout.bits;
    for (int i = 0; i < image->palette.count; i++)
        image->palette.colours[i] = (red[i] >> 8) << 16 | (green[i] >> 8) << 8 | blue[i] >> 8;
}

static stack_axes axes_over_one(const raster_shape *shape)
{
    const stack_axes all = raster_page_axes(shape);
    stack_axes axes = {0};
    for (int i = 0; i < all.rank; i++)
        if (all.sizes[i] > 1)
            stack_add_axis(&axes, all.sizes[i], all.names[i]);
    return axes;
}

/* Asked for ImageJ's form with no axes given, tifffile calls the planes of a volume channels. They
 * cannot be if they are RGB. In the mode "grayscale", what the caller knows decides. */
static bool are_planes_called_channels(const raster *tiff, const stack_axes *axes,
                                       const scan_options *options)
{
    const stack_description *stack = &tiff->tiff->stack;
    const char *const mode = json_string_value(json_object_get(stack->facts, "mode"));
    const tensor_shape wanted = options->expected;
    if (stack->dialect != &imagej_dialect || strcmp(axes->names, "C") != 0)
        return false;
    return stack->pages.samples == 3 ||
           (mode && strcmp(mode, "grayscale") == 0 && wanted.d != 1 &&
            (options->is_mask || wanted.c == 1 || wanted.d == axes->sizes[0]));
}

static pleat_status take_named_axes(scan *image, stack_axes axes, const scan_options *options,
                                    pleat_error *error)
{
    scan_source *source = image->source;
    const raster_shape *s = &source->tiff.shape;
    if (are_planes_called_channels(&source->tiff, &axes, options))
        axes.names[0] = 'Z';
    image->shape = image_shape(source->samples, s->h, s->w);
    char depth_axis = 0;
    for (int64_t i = axes.rank - 1, pages = 1; i >= 0; pages *= axes.sizes[i--]) {
        const bool is_channels = axes.names[i] == 'C' || axes.names[i] == 'S';
        if (is_channels ? source->channel_pages : source->plane_pages)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "%s: its pages lie along the axes %s (%s), and a scan has only depth and "
                        "channels; save each time point or series as a file of its own",
                        image->path, axes.names, format_sizes(axes.sizes, axes.rank).chars);
        *(is_channels ? &source->channel_pages : &source->plane_pages) = pages;
        *(is_channels ? &image->shape.c : &image->shape.d) *= axes.sizes[i];
        if (!is_channels)
            depth_axis = axes.names[i];
    }
    const bool interleaved = source->tiff.tiff->decoders->layout.interleaved;
    source->channel_axis = image->shape.c == 1                     ? NO_CHANNEL_AXIS
                           : interleaved && !source->channel_pages ? CHANNELS_BEHIND
                                                                   : CHANNELS_IN_FRONT;
    scan_find_tiff_spacing(&source->tiff, depth_axis, image->geometry.spacing);
    return PLEAT_OK;
}

static element_type type_of_values(const raster *tiff)
{
    return (element_type){ELEMENT_FLOAT, tiff->shape.value_bytes, false};
}

/* Pages of one sample along axes without names are an array, as in a .npy. */
static pleat_status take_unnamed_axes(scan *image, const stack_axes *axes,
                                      const scan_options *options, pleat_error *error)
{
    scan_source *source = image->source;
    const raster_shape *s = &source->tiff.shape;
    const int rank = axes->rank + 2;
    int64_t sizes[PLEAT_MAX_RANK], strides[PLEAT_MAX_RANK];
    for (int64_t i = rank - 1, stride = 1; i >= 0; stride *= sizes[i--]) {
        sizes[i] = i == rank - 1 ? s->w : i == rank - 2 ? s->h : axes->sizes[i];
        strides[i] = stride;
    }
    axes_reading reading;
    TRY(choose_axes(image->path, rank, sizes, strides, options, &reading, error));
    image->shape = reading.shape;
    source->channel_axis = reading.channel_axis;
    if (reading.channel_axis == CHANNELS_BEHIND) {
        scan_set_array(image, type_of_values(&source->tiff), NULL, reading.strides);
        source->load = scan_unpack_tiff;
        return PLEAT_OK;
    }
    source->channel_pages = reading.strides[0] / (s->h * s->w);
    source->plane_pages = reading.strides[1] / (s->h * s->w);
    scan_find_tiff_spacing(&source->tiff, image->shape.d > 1 ? UNNAMED_AXIS : 0,
                           image->geometry.spacing);
    return PLEAT_OK;
}

pleat_status scan_open_tiff(const scan_options *options, scan *image, pleat_error *error)
{
    scan_source *source = image->source;
    raster *const tiff = &source->tiff;
    image->format = SCAN_TIFF;
    TRY(options->is_mask ? tiff_open_mask(image->path, tiff, error)
                         : tiff_open(image->path, tiff, error));
    const raster_shape *s = &tiff->shape;
    int64_t count;
    if (!checked_product((int64_t[]){s->pages, s->channels, s->h, s->w}, 4, &count))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a TIFF over the limit of 2^42 values",
                    image->path);
    const tiff_layout *p = &tiff->tiff->decoders->layout;
    const bool from_palette = p->photometric == PHOTOMETRIC_PALETTE && !options->is_mask;
    image->type = from_palette ? (element_type){ELEMENT_UNSIGNED, 1, false} : tiff->type;
    image->bits = from_palette ? 8 : p->bits;
    image->has_alpha = ends_in_alpha(tiff);
    const bool wants_alpha =
        !options->is_mask && (options->keeps_alpha || options->expected.c == s->channels);
    source->samples = s->channels - (image->has_alpha && !wants_alpha);
    TRY(tiff_is_scaled(tiff, &image->is_scaled, error));
    const int64_t strip_rows = turn_of_orientation(p->orientation).swap ? p->h : p->block_h;
    if (options->is_mask)
        find_palette(image);

    const stack_axes axes = axes_over_one(s);
    const bool unnamed = axes.rank > 0 && s->channels == 1 &&
                         (int)strspn(axes.names, (char[]){UNNAMED_AXIS, '\0'}) == axes.rank;
    TRY(unnamed ? take_unnamed_axes(image, &axes, options, error)
                : take_named_axes(image, axes, options, error));
    /* Unpacked channels need one stride, which samples of pages that lie apart lack. */
    source->dear_in_parts = !p->tiled && min64(strip_rows, p->h) * p->w > MOST_STRIP_PIXELS &&
                            (source->samples == 1 || source->channel_pages <= 1);
    image->is_rgb = s->colours == COLOURS_RGB && image->shape.c == 3;
    return PLEAT_OK;
}

pleat_status scan_read_tiff(const scan *image, tensor_region region, char *to,
                            int64_t channel_bytes, pleat_error *error)
{
    const scan_source *source = image->source;
    const range columns = region.axes[AXIS_W];
    for (int64_t c = region.channels.first; c < region.channels.end;) {
        const int64_t sample = c % source->samples;
        const int64_t count = min64(source->samples - sample, region.channels.end - c);
        const tiff_part part = {region.axes[AXIS_D].first * source->plane_pages +
                                    c / source->samples * source->channel_pages,
                                {sample, sample + count},
                                region.axes[AXIS_H],
                                columns,
                                to + (c - region.channels.first) * channel_bytes,
                                channel_bytes,
                                range_size(columns) * source->tiff.shape.value_bytes};
        TRY(tiff_read_part(&source->tiff, &part, error));
        c += count;
    }
    return PLEAT_OK;
}

int64_t scan_tiff_band(const scan_source *source)
{
    const tiff_layout *p = &source->tiff.tiff->decoders->layout;
    return !p->tiled ? 1 : turn_of_orientation(p->orientation).swap ? p->block_w : p->block_h;
}

/* Some rows of some samples of one page. The spool gets [page][sample][h][w]. */
static pleat_status unpack_band(const scan_source *source, const tiff_part *part,
                                pleat_error *error)
{
    const int64_t h = source->tiff.shape.h, bytes = range_size(part->rows) * part->row_bytes;
    TRY(tiff_read_part(&source->tiff, part, error));
    for (int64_t c = part->channels.first; c < part->channels.end; c++)
        TRY(spool_write(&source->unpacked,
                        ((part->page * source->samples + c) * h + part->rows.first) *
                            part->row_bytes,
                        part->to + (c - part->channels.first) * part->channel_bytes, bytes, error));
    return PLEAT_OK;
}

static pleat_status unpack_pages(const scan_source *source, tiff_part part, int64_t together,
                                 int64_t band, pleat_error *error)
{
    const raster_shape *s = &source->tiff.shape;
    for (part.page = 0; part.page < s->pages; part.page++) {
        for (int64_t c = 0; c < source->samples; c += together) {
            part.channels = (range){c, c + together};
            for (int64_t i = 0; i * band < s->h; i++) {
                part.rows = block_range(i, band, s->h);
                TRY(unpack_band(source, &part, error));
            }
        }
    }
    return PLEAT_OK;
}

pleat_status scan_unpack_tiff(scan *image, pleat_error *error)
{
    scan_source *source = image->source;
    const raster_shape *s = &source->tiff.shape;
    const tiff_layout *p = &source->tiff.tiff->decoders->layout;
    const int64_t together = p->interleaved ? source->samples : 1;
    const int64_t row_bytes = s->w * s->value_bytes, plane = s->h * s->w;
    /* Under an Orientation each band costs a pass over the page, so there are few. */
    const int64_t band_bytes = p->orientation == ORIENTATION_TOPLEFT ? MIB : 128 * MIB;
    const int64_t band = clamp64(band_bytes / (together * row_bytes), 1, s->h);
    spool_close(&source->unpacked);
    TRY(spool_open(image->path, s->pages * source->samples * s->h * row_bytes, SPOOL_MEMORY_BYTES,
                   &source->unpacked, error));
    const tiff_part part = {.columns = {0, s->w},
                            .to = memory_alloc(together * band * row_bytes),
                            .channel_bytes = band * row_bytes,
                            .row_bytes = row_bytes};
    const pleat_status status = part.to
                                    ? unpack_pages(source, part, together, band, error)
                                    : FAIL_MEMORY(error, together * band * row_bytes, image->path);
    free(part.to);
    TRY(status);
    if (!source->array.read) {
        const int64_t channel = source->samples > 1 ? 1 : source->channel_pages;
        scan_set_array(image, type_of_values(&source->tiff), NULL,
                       (const int64_t[]){channel * plane,
                                         source->plane_pages * source->samples * plane, s->w, 1});
    }
    scan_use_unpacked(image);
    return PLEAT_OK;
}
