/* TIFF results: deflated strips, with the scan's spacing, axes and place on Earth. */
#include <errno.h>
#include <fcntl.h>

#include "base/memory.h"
#include "formats/scans/mark.h"
#include "formats/scans/output.h"
#include "formats/tiff.h"
#include "formats/tiff_geometry.h"
#include "formats/tiff_reader.h"
#include "formats/tiff_tags.h"

enum { STRIP_BYTES = 256 << 10 };

typedef struct {
    tiff_stream stream;
    TIFF *tiff;
    tiff_reader *source; /* NULL unless the scan is a TIFF whose tags hold for the result */
    raster_shape shape;
    bool channels_lead; /* all pages of one channel come before those of the next */
    text_buffer description;
    char *strip;
    int64_t strip_rows;
    int64_t page, sample, row; /* the next to come */
    uint16_t *extra_kinds;
} strip_writer;

static pleat_status check(const scan_output *out, bool written, pleat_error *error)
{
    return tiff_stream_check_written(&((strip_writer *)out->state)->stream, out->file.path, written,
                                     error);
}

static pixel_map map_of(const scan_output *out)
{
    const strip_writer *w = out->state;
    const tiff_layout *p = w->source ? &w->source->decoders->layout : &(tiff_layout){0};
    pixel_map map = pixel_map_of(turn_of_orientation(p->orientation), p->h, p->w);
    map.zoom.z = output_zoom(out, AXIS_D);
    map.zoom.y = output_zoom(out, AXIS_H);
    map.zoom.x = output_zoom(out, AXIS_W);
    return map;
}

/* The name of the axis along which the scan's planes lie. */
static char depth_name(const scan_output *out)
{
    const scan_source *from = out->like->source;
    const strip_writer *w = out->state;
    if (!w->source)
        return 'Z';
    const stack_axes axes = raster_page_axes(&from->tiff.shape);
    for (int64_t i = axes.rank - 1, pages = 1; i >= 0; pages *= axes.sizes[i--])
        if (pages == from->plane_pages && axes.sizes[i] > 1 && axes.names[i] != 'C')
            return axes.names[i] == UNNAMED_AXIS && w->source->stack.dialect != &shaped_dialect
                       ? 'Z'
                       : axes.names[i];
    return 'Z';
}

/* An image has its channels as the scan has: side by side, as planes of a page, or as pages. */
static raster_shape shape_of(scan_output *out)
{
    strip_writer *w = out->state;
    const scan_source *from = out->like->source;
    const tensor_shape s = out->result.shape;
    const bool is_rgb = out->samples == 3 && (out->result.classes > 0 || out->like->is_rgb);
    const bool interleaved =
        out->samples > 1 && (out->result.classes > 0 || from->channel_axis == CHANNELS_BEHIND);
    const bool is_microscopy = w->source && (w->source->stack.dialect == &imagej_dialect ||
                                             w->source->stack.dialect == &ome_dialect);
    const bool as_pages = s.c > 1 && !interleaved && !is_rgb &&
                          (from->channel_pages > 0 || is_microscopy || !w->source);
    raster_shape shape = {.channels = as_pages ? 1 : out->samples,
                          .h = s.h,
                          .w = s.w,
                          .value_bytes = out->type.size,
                          .colours = is_rgb ? COLOURS_RGB : COLOURS_GREY,
                          .interleaved = interleaved};
    if (out->type.kind != ELEMENT_FLOAT)
        shape.integers = out->type;
    w->channels_lead = as_pages && from->plane_pages > 0 && from->channel_pages > from->plane_pages;
    if (w->channels_lead)
        stack_add_axis(&shape.stack, s.c, 'C');
    if (s.d > 1)
        stack_add_axis(&shape.stack, s.d, depth_name(out));
    if (as_pages && !w->channels_lead)
        stack_add_axis(&shape.stack, s.c, 'C');
    shape.pages = stack_count(&shape.stack);
    shape.has_pages = shape.pages > 1;
    shape.has_channels = shape.channels > 1;
    out->channel_rows = interleaved ? 0 : w->channels_lead ? s.d * s.h : s.h;
    return shape;
}

/* A scan without tags to carry lends its spacing in ImageJ's form. */
static bool lends_spacing(const scan_output *out)
{
    const double *const spacing = out->like->geometry.spacing;
    return !((const strip_writer *)out->state)->source && spacing[AXIS_H] > 0 &&
           spacing[AXIS_W] > 0;
}

static pleat_status describe(scan_output *out, pleat_error *error)
{
    strip_writer *w = out->state;
    stack_description own = {0};
    if (w->source)
        TRY(tiff_decoder_go_to(w->source->decoders, w->source->pages->place, error));
    if (lends_spacing(out)) {
        const double step = out->like->geometry.spacing[AXIS_D];
        own.dialect = &imagej_dialect;
        own.facts = json_with(json_with(json_object(), "unit", json_string("mm")), "spacing",
                              json_real(step > 0 ? step : 1));
        w->description.failed = !own.facts;
    }
    const pixel_map map = map_of(out);
    stack_write(w->source ? &w->source->stack : &own, &w->shape, &map, &w->description);
    stack_free(&own);
    return w->description.failed ? FAIL_MEMORY(error, w->description.length + KIB, out->file.path)
                                 : PLEAT_OK;
}

static bool set_palette(TIFF *tiff, const scan_palette *palette)
{
    uint16_t levels[3][MOST_PALETTE_COLOURS] = {{0}};
    for (int i = 0; i < palette->count; i++)
        for (int c = 0; c < 3; c++)
            levels[c][i] = (uint16_t)(257 * (palette->colours[i] >> (16 - 8 * c) & 0xff));
    return TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE) &&
           TIFFSetField(tiff, TIFFTAG_COLORMAP, levels[0], levels[1], levels[2]);
}

static bool describe_pixels(const scan_output *out)
{
    const strip_writer *w = out->state;
    const raster_shape *s = &w->shape;
    const int extras = (int)s->channels - (raster_is_rgb(s) ? 3 : 1);
    return tiff_describe_pixels(w->tiff, s, w->strip_rows) &&
           (extras == 0 || TIFFSetField(w->tiff, TIFFTAG_EXTRASAMPLES, extras, w->extra_kinds)) &&
           (!out->result.palette || set_palette(w->tiff, out->result.palette)) &&
           TIFFSetField(w->tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE) &&
           TIFFSetField(w->tiff, TIFFTAG_ZIPQUALITY, 1);
}

static bool set_resolution(const scan_output *out)
{
    TIFF *const tiff = ((const strip_writer *)out->state)->tiff;
    const double *const spacing = out->like->geometry.spacing;
    return TIFFSetField(tiff, TIFFTAG_XRESOLUTION, output_zoom(out, AXIS_W) / spacing[AXIS_W]) &&
           TIFFSetField(tiff, TIFFTAG_YRESOLUTION, output_zoom(out, AXIS_H) / spacing[AXIS_H]) &&
           TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
}

/* It carries the tags of the scan's page for the same plane. */
static pleat_status begin_page(scan_output *out, pleat_error *error)
{
    strip_writer *w = out->state;
    if (w->source) {
        const int64_t planes = out->result.shape.d;
        const int64_t own = w->channels_lead ? w->page % planes : w->page * planes / w->shape.pages;
        const int64_t plane = own * out->like->shape.d / planes;
        TRY(tiff_decoder_go_to(w->source->decoders,
                               w->source->pages[plane * out->like->source->plane_pages].place,
                               error));
    }
    const pixel_map map = map_of(out);
    char no_data[16] = "nan";
    if (out->type.kind != ELEMENT_FLOAT)
        snprintf(no_data, sizeof no_data, "%d", out->no_data);
    const char *const description = w->page == 0 ? w->description.chars : NULL;
    errno = 0;
    return check(
        out,
        describe_pixels(out) &&
            (!w->source || tiff_carry_geometry(w->source->decoders->tiff, w->tiff, &map)) &&
            (!lends_spacing(out) || set_resolution(out)) &&
            tiff_set_text(w->tiff, TAG_GDAL_NO_DATA, out->has_no_data ? no_data : NULL) &&
            (!description || TIFFSetField(w->tiff, TIFFTAG_IMAGEDESCRIPTION, description)),
        error);
}

static pleat_status begin(scan_output *out, pleat_error *error)
{
    const scan_source *from = out->like->source;
    strip_writer *w = out->state = calloc(1, sizeof *w);
    if (!w)
        return FAIL_MEMORY(error, sizeof *w, out->file.path);
    const bool pages_are_rows = from->channel_axis == CHANNELS_BEHIND && from->samples == 1;
    const bool is_slide = from->tiff.tiff && tiff_is_slide(from->tiff.tiff);
    w->source = pages_are_rows || is_slide ? NULL : from->tiff.tiff;
    w->shape = shape_of(out);
    const raster_shape *s = &w->shape;
    if (s->channels > UINT16_MAX || s->pages > MAX_TIFF_PAGES || max64(s->h, s->w) > UINT32_MAX)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: a result of %s is too large for TIFF; save it as .npy", out->file.path,
                    format_shape(out->result.shape).chars);
    const int64_t row_bytes = output_row_bytes(out);
    w->strip_rows = clamp64(STRIP_BYTES / row_bytes, 1, s->h);
    w->strip = memory_alloc(w->strip_rows * row_bytes);
    w->extra_kinds = memory_zeroed(s->channels, sizeof *w->extra_kinds);
    if (!w->strip || !w->extra_kinds)
        return FAIL_MEMORY(error, w->strip_rows * row_bytes, out->file.path);
    TRY(describe(out, error));
    /* Nobody knows yet how well it will compress. */
    const int64_t most_bytes = s->pages * (s->channels * s->h * s->w * s->value_bytes + 16 * KIB);
    w->stream.fd = out->file.fd;
    w->tiff = tiff_stream_open(&w->stream, most_bytes > 3900 * MIB ? "w8" : "w");
    TRY(check(out, w->tiff, error));
    w->stream.size = TIFF_MARK_PLACE + MARK_SIZE;
    return pending_file_write_at(&out->file, TIFF_MARK_PLACE, TIFF_MARK, MARK_SIZE, error);
}

static pleat_status write_row(scan_output *out, const void *row, pleat_error *error)
{
    strip_writer *w = out->state;
    const raster_shape *s = &w->shape;
    const int64_t row_bytes = output_row_bytes(out), held = w->row % w->strip_rows + 1;
    if (w->row == 0 && w->sample == 0)
        TRY(begin_page(out, error));
    memcpy(w->strip + (held - 1) * row_bytes, row, (size_t)row_bytes);
    const int64_t strip = w->sample * ceil_div(s->h, w->strip_rows) + w->row / w->strip_rows;
    if (++w->row < s->h && held < w->strip_rows)
        return PLEAT_OK;
    errno = 0;
    TRY(check(out, TIFFWriteEncodedStrip(w->tiff, (uint32_t)strip, w->strip, held * row_bytes) >= 0,
              error));
    if (w->row < s->h)
        return PLEAT_OK;
    w->row = 0;
    if (++w->sample < (s->interleaved ? 1 : s->channels))
        return PLEAT_OK;
    w->sample = 0;
    w->page++;
    return check(out, TIFFWriteDirectory(w->tiff), error);
}

static pleat_status finish(scan_output *out, pleat_error *error)
{
    strip_writer *w = out->state;
    errno = 0;
    TIFFClose(w->tiff);
    w->tiff = NULL;
    return check(out, true, error);
}

static void release(scan_output *out)
{
    strip_writer *w = out->state;
    if (w->tiff) {
        /* Else libtiff would write out a directory that a failure has left half made. */
        TIFFSetMode(w->tiff, O_RDONLY);
        TIFFClose(w->tiff);
    }
    free(w->description.chars);
    free(w->extra_kinds);
    free(w->strip);
    free(w);
}

const output_format tiff_output = {true, begin, write_row, finish, release};
