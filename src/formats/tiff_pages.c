/* Finding the pages of a TIFF, and the axes along which they lie. */
#include <inttypes.h>

#include "base/memory.h"
#include "formats/tiff_reader.h"
#include "formats/tiff_tags.h"

static pleat_status make_room(tiff_reader *t, int64_t more, pleat_error *error)
{
    if (t->page_count + more <= t->page_room)
        return PLEAT_OK;
    const int64_t room = 2 * t->page_count + more, bytes = room * (int64_t)sizeof(tiff_page);
    tiff_page *grown = memory_can_hold(bytes) ? realloc(t->pages, (size_t)bytes) : NULL;
    if (!grown)
        return FAIL_MEMORY(error, bytes, t->decoders->path);
    t->pages = grown;
    t->page_room = room;
    return PLEAT_OK;
}

static const char *description_of(TIFF *tiff)
{
    const char *text;
    return TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && text ? text : "";
}

static pleat_status read_stack(const tiff_decoder *d, const char *text, int64_t count,
                               stack_description *stack, pleat_error *error)
{
    const tiff_layout *p = &d->layout;
    const stack_pages pages = {count, p->samples, p->h, p->w, p->interleaved};
    const pleat_status status = stack_read(text, &pages, stack, error);
    if (status != PLEAT_OK)
        error_prefix(error, "%s", d->path);
    return status;
}

/* The bytes of the file that hold the page's pixels; none unless they are plain and in one piece.
 */
static range plain_extent(const tiff_decoder *d)
{
    const tiff_layout *p = &d->layout;
    uint16_t compression;
    TIFFGetFieldDefaulted(d->tiff, TIFFTAG_COMPRESSION, &compression);
    if (compression != COMPRESSION_NONE || p->through_rgba)
        return (range){0};
    const int64_t start = (int64_t)TIFFGetStrileOffset(d->tiff, 0);
    const uint32_t count = p->tiled ? TIFFNumberOfTiles(d->tiff) : TIFFNumberOfStrips(d->tiff);
    const int64_t strips = ceil_div(p->h, p->block_h);
    range extent = {start, start};
    for (uint32_t i = 0; i < count; i++) {
        const int64_t units = p->tiled ? 1 : range_size(block_range(i % strips, p->block_h, p->h));
        if ((int64_t)TIFFGetStrileOffset(d->tiff, i) != extent.end ||
            (int64_t)TIFFGetStrileByteCount(d->tiff, i) / p->unit_bytes < units)
            return (range){0};
        extent.end += units * p->unit_bytes;
    }
    return extent;
}

/* ImageJ, tifffile and MetaMorph may give only the first page of a stack a directory, and put the
 * pixels of the others behind its own. */
static pleat_status add_unlisted_pages(tiff_reader *t, pleat_error *error)
{
    const tiff_decoder *d = t->decoders;
    stack_description stack;
    const pleat_status status = read_stack(d, description_of(d->tiff), 1, &stack, error);
    const int64_t count = max64(stack_count(&stack.axes),
                                tiff_get_tag(d->tiff, TAG_METAMORPH_PLANES, TIFF_RATIONAL).count);
    const bool from_metamorph = count > stack_count(&stack.axes);
    stack_free(&stack);
    TRY(status);
    if (count == 1)
        return PLEAT_OK;
    const range first = plain_extent(d);
    const int64_t bytes = range_size(first);
    const uint64_t directory = TIFFCurrentDirOffset(d->tiff);
    if (bytes == 0 && from_metamorph)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: its UIC2 tag makes it a MetaMorph stack, and it is compressed; save it "
                    "without compression",
                    d->path);
    /* A page that was cut out of a stack may keep the description. No pixels can follow it then. */
    if (bytes == 0 ||
        ((int64_t)directory >= first.end && ((int64_t)directory - first.first) / bytes < count))
        return PLEAT_OK;
    if ((d->stream.size - first.first) / bytes < count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: truncated TIFF, with %" PRId64 " of the %" PRId64 " pages that its %s "
                    "states; fetch the file again, or remove that tag",
                    d->path, (d->stream.size - first.first) / bytes, count,
                    from_metamorph ? "UIC2" : "ImageDescription");
    TRY(make_room(t, count - 1, error));
    for (int64_t i = 1; i < count; i++)
        t->pages[t->page_count++] = (tiff_page){.place = {directory, i * bytes}};
    return PLEAT_OK;
}

static pleat_status keep_first_texts(tiff_reader *t, pleat_error *error)
{
    TIFF *const tiff = t->decoders->tiff;
    const slice texts[] = {slice_of(description_of(tiff)), tiff_get_text(tiff, TAG_GDAL_NO_DATA),
                           tiff_get_text(tiff, TAG_GDAL_METADATA)};
    text_buffer *const kept[] = {&t->description, &t->no_data, &t->metadata};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        text_append(kept[i], "%.*s", (int)texts[i].length, texts[i].start ? texts[i].start : "");
        if (kept[i]->failed)
            return FAIL_MEMORY(error, texts[i].length + 1, t->decoders->path);
    }
    return PLEAT_OK;
}

/* Rows of the upright image that are best read together. */
static int64_t good_rows(const tiff_layout *p, upright_turn turn)
{
    if (p->tiled) /* tiles that two bands share are decoded twice */
        return 4 * (int64_t)(turn.swap ? p->block_w : p->block_h);
    if (turn.swap) /* each band needs a part of every strip */
        return p->w;
    return turn.rows_back ? min64(4 * (int64_t)p->block_h, p->h) : 0;
}

static pleat_status add_page(tiff_reader *t, raster *image, pleat_error *error)
{
    tiff_decoder *d = t->decoders;
    const tiff_layout *p = &d->layout;
    tiff_colours colours;
    int64_t bytes;
    TRY(tiff_decoder_describe(d, error));
    TRY(tiff_find_colours(d, &colours, error));
    TRY(tiff_decoder_measure(d, &bytes, error));
    const upright_turn turn = turn_of_orientation(p->orientation);
    const int64_t channels = p->samples - colours.samples + colours.channels;
    const raster_shape own = {.channels = channels,
                              .h = turn.swap ? p->w : p->h,
                              .w = turn.swap ? p->h : p->w,
                              .has_channels = channels > 1,
                              .value_bytes = raster_value_bytes(p->type),
                              .colours = colours.shown};
    const raster_shape *s = &image->shape;
    if (t->page_count == 0) {
        image->shape = own;
        image->type = p->type;
        TRY(keep_first_texts(t, error));
    }
    if (s->h != own.h || s->w != own.w || s->channels != own.channels ||
        s->colours != own.colours || image->type.kind != p->type.kind ||
        image->type.size != p->type.size)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: page %" PRId64 " differs from page 1 in its size or pixel type; "
                    "save them as separate files",
                    d->path, t->page_count + 1);
    TRY(make_room(t, 1, error));
    t->pages[t->page_count++] = (tiff_page){.place.directory = TIFFCurrentDirOffset(d->tiff)};
    image->buffer_bytes = max64(image->buffer_bytes,
                                bytes * (colours.convert && !p->interleaved ? colours.samples : 1));
    image->good_rows = max64(image->good_rows, good_rows(p, turn));
    return PLEAT_OK;
}

/* It belongs to the page before it. */
static pleat_status add_mask(tiff_reader *t, int64_t *most_bytes, pleat_error *error)
{
    tiff_decoder *d = t->decoders;
    const tiff_layout page = d->layout, *mask = &d->layout;
    int64_t bytes;
    TRY(tiff_decoder_describe(d, error));
    TRY(tiff_decoder_measure(d, &bytes, error));
    if (mask->h != page.h || mask->w != page.w || mask->block_w != page.block_w ||
        mask->type.kind != ELEMENT_UNSIGNED || mask->bits > 16)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: its NewSubfileType marks a mask that is not of the page's size and tiles; "
                    "save it with a no-data value instead",
                    d->path);
    t->pages[t->page_count - 1].mask = TIFFCurrentDirOffset(d->tiff);
    *most_bytes = max64(*most_bytes, bytes);
    return PLEAT_OK;
}

/* Takes as pages the directories of the role `wanted`. `repeats` counts those that have the first
 * page's description. */
static pleat_status walk(tiff_reader *t, raster *image, uint32_t wanted, int64_t *repeats,
                         pleat_error *error)
{
    tiff_decoder *d = t->decoders;
    int64_t mask_bytes = 0;
    for (;;) {
        uint32_t role = 0;
        TIFFGetField(d->tiff, TIFFTAG_SUBFILETYPE, &role);
        role &= FILETYPE_REDUCEDIMAGE | FILETYPE_MASK;
        if (role == wanted) {
            TRY(add_page(t, image, error));
            *repeats += strcmp(description_of(d->tiff), t->description.chars) == 0;
            if (stack_is_marked_truncated(description_of(d->tiff)))
                TRY(add_unlisted_pages(t, error));
        } else if (role == FILETYPE_MASK && t->page_count > 0) {
            TRY(add_mask(t, &mask_bytes, error));
        }
        if (TIFFLastDirectory(d->tiff) || (tiff_is_slide(t) && d->layout.tiled))
            break;
        TRY(tiff_decoder_advance(d, error));
    }
    image->buffer_bytes += mask_bytes;
    return PLEAT_OK;
}

/* Thumbnails and pyramid levels are not pages, unless the file has nothing else. */
static pleat_status find_pages(tiff_reader *t, raster *image, int64_t *repeats, pleat_error *error)
{
    tiff_decoder *d = t->decoders;
    const uint64_t first = TIFFCurrentDirOffset(d->tiff);
    TRY(walk(t, image, 0, repeats, error));
    if (t->page_count > 0)
        return PLEAT_OK;
    TRY(tiff_decoder_seek(d, first, error));
    uint16_t count = 0;
    const uint64_t *offsets;
    if (TIFFGetField(d->tiff, TIFFTAG_SUBIFD, &count, &offsets) && count > 0)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: has only a thumbnail outside its SubIFDs, as a camera's raw file does; "
                    "convert it to a plain TIFF",
                    d->path);
    uint32_t role = 0;
    TIFFGetField(d->tiff, TIFFTAG_SUBFILETYPE, &role);
    return walk(t, image, role & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK), repeats, error);
}

static pleat_status put_in_order(tiff_reader *t, const int64_t *order, pleat_error *error)
{
    tiff_page *pages = memory_zeroed(t->page_count, sizeof *pages);
    if (!pages)
        return FAIL_MEMORY(error, t->page_count * (int64_t)sizeof *pages, t->decoders->path);
    for (int64_t i = 0; i < t->page_count; i++)
        pages[i] = t->pages[order[i]];
    free(t->pages);
    t->pages = pages;
    t->page_room = t->page_count;
    return PLEAT_OK;
}

pleat_status tiff_list_pages(tiff_reader *t, raster *image, pleat_error *error)
{
    tiff_decoder *d = t->decoders;
    int64_t repeats = 0;
    TRY(find_pages(t, image, &repeats, error));
    TRY(tiff_decoder_seek(d, t->pages->place.directory, error));
    TRY(tiff_decoder_describe(d, error));
    if (t->page_count == 1)
        TRY(add_unlisted_pages(t, error));
    TRY(read_stack(d, t->description.chars, t->page_count, &t->stack, error));

    /* Arrays of one shape that were appended to each other get an axis of their own. Pages that fit
     * no axes stay a plain list. */
    const stack_axes *axes = &t->stack.axes;
    raster_shape *s = &image->shape;
    if (stack_count(axes) == t->page_count)
        s->stack = *axes;
    else if (stack_count(axes) * repeats == t->page_count && axes->rank < MAX_STACK_RANK)
        s->stack = stack_repeated(axes, repeats);
    s->pages = t->page_count;
    s->has_pages = s->pages > 1 || s->stack.rank > 0;
    return t->stack.order ? put_in_order(t, t->stack.order, error) : PLEAT_OK;
}
