/* The pixels of a TIFF as its tags mean them: upright, grey or RGB, and NaN where there is no data.
 */
#include <math.h>

#include "base/memory.h"
#include "formats/tiff.h"
#include "formats/tiff_gdal.h"
#include "formats/tiff_reader.h"
#include "formats/tiff_tags.h"

enum { RUN = 1024 }; /* pixels that are converted at once */

typedef union {
    float floats[RUN];
    double doubles[RUN];
} run_values;

/* How to read one channel of one page. */
typedef struct {
    tiff_reader *t;
    tiff_colours colours;
    int channel, value_bytes;
    int64_t sample; /* that is the channel; -1 if it is converted from those of the colour */
    bool has_no_data, has_mask;
    double no_data, scale, offset;
} channel_reader;

static slice own_or_first(const tiff_reader *t, uint32_t tag, const text_buffer *first)
{
    const slice own = tiff_get_text(t->decoders->tiff, tag);
    return slice_trim(own.length > 0 ? own : slice_of(first->chars));
}

slice tiff_no_data_text(const tiff_reader *t)
{
    return own_or_first(t, TAG_GDAL_NO_DATA, &t->no_data);
}

slice tiff_metadata_text(const tiff_reader *t)
{
    return own_or_first(t, TAG_GDAL_METADATA, &t->metadata);
}

static pleat_status bring_to(const tiff_reader *t, tiff_decoder *d, tiff_place place,
                             pleat_error *error)
{
    if (!d->path)
        TRY(tiff_decoder_open(d, t->decoders->path, error));
    return tiff_decoder_go_to(d, place, error);
}

static pleat_status prepare(const raster *image, int64_t plane, channel_reader *r,
                            pleat_error *error)
{
    tiff_reader *t = image->tiff;
    tiff_decoder *d = t->decoders;
    const tiff_page *page = &t->pages[plane / image->shape.channels];
    *r = (channel_reader){t, .channel = (int)(plane % image->shape.channels),
                          .value_bytes = image->shape.value_bytes,
                          .has_mask = page->mask && !d->reads_labels, .scale = 1};
    TRY(tiff_decoder_go_to(d, page->place, error));
    TRY(tiff_find_colours(d, &r->colours, error));
    const tiff_colours *c = &r->colours;
    r->sample = c->convert && r->channel < c->channels ? -1 : r->channel - c->channels + c->samples;
    for (int i = 1; r->sample < 0 && !d->layout.interleaved && i < c->samples; i++)
        TRY(bring_to(t, &t->decoders[i], page->place, error));
    if (r->has_mask)
        TRY(bring_to(t, &t->mask, (tiff_place){page->mask, 0}, error));
    const slice no_data = tiff_no_data_text(t);
    r->has_no_data = no_data.length > 0 && !d->reads_labels;
    if (r->has_no_data)
        TRY(gdal_no_data(d->path, no_data, d->layout.type, &r->no_data, error));
    if (r->sample < 0)
        return PLEAT_OK;
    r->scale = t->stack.scale;
    r->offset = t->stack.offset;
    return gdal_scaling(d->path, tiff_metadata_text(t), r->sample, &r->scale, &r->offset, error);
}

pleat_status tiff_is_scaled(const raster *image, bool *is_scaled, pleat_error *error)
{
    const tiff_reader *t = image->tiff;
    double scale = t->stack.scale, offset = t->stack.offset;
    TRY(gdal_scaling(image->path, slice_of(t->metadata.chars), 0, &scale, &offset, error));
    *is_scaled = scale != 1 || offset != 0;
    return PLEAT_OK;
}

static pleat_status read_colour(const channel_reader *r, int64_t y, range columns,
                                const double *no_data, void *to, pleat_error *error)
{
    const tiff_colours *c = &r->colours;
    const int sample_count = c->samples;
    run_values runs[MOST_COLOUR_SAMPLES];
    for (int s = 0; s < sample_count; s++)
        TRY(tiff_decoder_read(&r->t->decoders[r->t->decoders->layout.interleaved ? 0 : s], s, y,
                              columns, no_data, &runs[s], error));
    for (int64_t i = 0; i < range_size(columns); i++) {
        double samples[MOST_COLOUR_SAMPLES];
        bool missing = false;
        for (int s = 0; s < sample_count; s++) {
            samples[s] = real_at(&runs[s], r->value_bytes, i);
            missing |= isnan(samples[s]) != 0;
        }
        set_real_at(to, r->value_bytes, i, missing ? NAN : c->convert(c, samples, r->channel));
    }
    return PLEAT_OK;
}

/* Up to RUN pixels of a stored row, within one block. */
static pleat_status read_run(const channel_reader *r, int64_t y, range columns, void *to,
                             pleat_error *error)
{
    const double *const no_data = r->has_no_data ? &r->no_data : NULL;
    const int64_t count = range_size(columns);
    TRY(r->sample < 0
            ? read_colour(r, y, columns, no_data, to, error)
            : tiff_decoder_read(r->t->decoders, r->sample, y, columns, no_data, to, error));
    for (int64_t i = 0; (r->scale != 1 || r->offset != 0) && i < count; i++)
        set_real_at(to, r->value_bytes, i, real_at(to, r->value_bytes, i) * r->scale + r->offset);
    if (!r->has_mask)
        return PLEAT_OK;
    float present[RUN];
    const int64_t sample = r->sample > 0 && r->sample < r->t->mask.layout.samples ? r->sample : 0;
    TRY(tiff_decoder_read(&r->t->mask, sample, y, columns, NULL, present, error));
    for (int64_t i = 0; i < count; i++)
        if (present[i] == 0)
            set_real_at(to, r->value_bytes, i, NAN);
    return PLEAT_OK;
}

/* A part of the stored page, and the bytes between the places where its pixels go. */
typedef struct {
    range rows, columns;
    char *first; /* the place of its first pixel */
    int64_t down, across, channel_bytes;
} window;

static window window_of(const raster *image, const tiff_part *part)
{
    const tiff_layout *p = &image->tiff->decoders->layout;
    const upright_turn turn = turn_of_orientation(p->orientation);
    const int64_t size = image->shape.value_bytes, row = part->row_bytes, gap = part->channel_bytes;
    window w = turn.swap ? (window){part->columns, part->rows, part->to, size, row, gap}
                         : (window){part->rows, part->columns, part->to, row, size, gap};
    if (turn.rows_back) {
        w.rows = (range){p->h - w.rows.end, p->h - w.rows.first};
        w.first += (range_size(w.rows) - 1) * w.down;
        w.down = -w.down;
    }
    if (turn.columns_back) {
        w.columns = (range){p->w - w.columns.end, p->w - w.columns.first};
        w.first += (range_size(w.columns) - 1) * w.across;
        w.across = -w.across;
    }
    return w;
}

static pleat_status read_row(const channel_reader *r, int64_t y, range columns, char *first,
                             int64_t across, run_values *run, pleat_error *error)
{
    const int size = r->value_bytes;
    const bool in_place = across == size;
    for (int64_t x = columns.first; x < columns.end; x += RUN) {
        const range some = {x, min64(x + RUN, columns.end)};
        char *const to = first + (x - columns.first) * across;
        TRY(read_run(r, y, some, in_place ? to : (char *)run, error));
        for (int64_t i = 0; !in_place && i < range_size(some); i++)
            set_real_at(to + i * across, size, 0, real_at(run, size, i));
    }
    return PLEAT_OK;
}

/* From `first` to the end of its block, or of `all`. */
static range rest_of_block(int64_t first, int64_t block, range all)
{
    return (range){first, min64(first - first % block + block, all.end)};
}

/* Some of the part's channels, row by row together. */
static pleat_status read_channels(const raster *image, const window *w, const channel_reader *all,
                                  range channels, pleat_error *error)
{
    const tiff_layout *p = &image->tiff->decoders->layout;
    run_values run = {0}; /* on its way to a place in another order */
    for (range down = {.end = w->rows.first}; down.end < w->rows.end;) {
        down = rest_of_block(down.end, p->block_h, w->rows);
        for (range across = {.end = w->columns.first}; across.end < w->columns.end;) {
            across = rest_of_block(across.end, p->block_w, w->columns);
            char *const left = w->first + (across.first - w->columns.first) * w->across;
            for (int64_t y = down.first; y < down.end; y++)
                for (int64_t c = channels.first; c < channels.end; c++)
                    TRY(read_row(&all[c], y, across,
                                 left + (y - w->rows.first) * w->down + c * w->channel_bytes,
                                 w->across, &run, error));
        }
    }
    return PLEAT_OK;
}

static pleat_status read_part(const raster *image, const tiff_part *part, channel_reader *readers,
                              pleat_error *error)
{
    const int64_t count = range_size(part->channels);
    for (int64_t c = 0; c < count; c++)
        TRY(prepare(image, part->page * image->shape.channels + part->channels.first + c,
                    &readers[c], error));
    const window w = window_of(image, part);
    const int64_t together = image->tiff->decoders->layout.interleaved ? count : 1;
    for (int64_t c = 0; c < count; c += together)
        TRY(read_channels(image, &w, readers, (range){c, c + together}, error));
    return PLEAT_OK;
}

pleat_status tiff_read_part(const raster *image, const tiff_part *part, pleat_error *error)
{
    channel_reader *readers = memory_zeroed(range_size(part->channels), sizeof *readers);
    const pleat_status status =
        readers ? read_part(image, part, readers, error) : FAIL_MEMORY(error, MIB, image->path);
    free(readers);
    return status;
}

static pleat_status read_rows(const raster *image, int64_t plane, range rows, char *to,
                              int64_t row_bytes, pleat_error *error)
{
    const int64_t page = plane / image->shape.channels, c = plane % image->shape.channels;
    channel_reader r;
    return read_part(image,
                     &(tiff_part){page, {c, c + 1}, rows, {0, image->shape.w}, to, 0, row_bytes},
                     &r, error);
}

static pleat_status open_pages(const char *path, bool reads_labels, raster *image,
                               pleat_error *error)
{
    tiff_reader *t = calloc(1, sizeof *t);
    *image = (raster){.path = path, .read = read_rows, .tiff = t};
    if (!t)
        return FAIL_MEMORY(error, sizeof *t, path);
    TRY(tiff_decoder_open(t->decoders, path, error));
    t->decoders->reads_labels = reads_labels;
    return tiff_list_pages(t, image, error);
}

pleat_status tiff_open(const char *path, raster *image, pleat_error *error)
{
    return open_pages(path, false, image, error);
}

pleat_status tiff_open_mask(const char *path, raster *image, pleat_error *error)
{
    return open_pages(path, true, image, error);
}

void tiff_close(tiff_reader *t)
{
    if (!t)
        return;
    for (int i = 0; i < COUNT_OF(t->decoders); i++)
        tiff_decoder_close(&t->decoders[i]);
    tiff_decoder_close(&t->mask);
    stack_free(&t->stack);
    free(t->description.chars);
    free(t->no_data.chars);
    free(t->metadata.chars);
    free(t->pages);
    free(t);
}
