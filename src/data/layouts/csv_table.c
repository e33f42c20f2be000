#include "data/layouts/csv_table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/classes.h"
#include "data/labels/separator.h"
#include "data/layouts/csv_packed.h"
#include "formats/directory.h"

#define MISSING_VALUES "NA N/A <NA> NaN null inf -inf Infinity"

/* Evidence on which end of the rows holds the label, where no header says. */
typedef struct {
    int64_t first_rows, last_rows; /* in which that end differs the more from its neighbour */
    bool in_last[UINT8_MAX + 1];   /* the values of the last column */
    bool last_has_others;
} label_clues;

/* Pixels with a fraction, and whole ones from 2 to 255, which cannot lie in 0 to 1. */
typedef struct {
    int64_t fractions, bytes;
    int64_t first_fraction_line;
    int64_t first_byte_line; /* that has such whole pixels, and nothing but bytes */
} scale_clues;

typedef struct {
    csv_file csv;
    csv_row row;
    csv_columns columns;
    packed_table packed; /* if it is, its rows come as plain ones */
    stored_split split;
    pleat_dataset *data; /* its pixels are bytes, until one comes that is not */
    int64_t capacity;    /* images */
    scale_clues scale;
    label_clues clues;
    int64_t first_wide_line; /* with a value that is no byte */
    name_list labels;        /* of each row */
    int64_t text_labels;     /* those that are not numbers */
} table;

/* Makes room for `capacity` images of the data set's present type. */
static pleat_status reserve(table *t, int64_t capacity, pleat_error *error)
{
    const int64_t image_bytes = array_sample_bytes(&t->data->images);
    t->capacity = min64(capacity, MAX_LOADED_BYTES / image_bytes);
    if (t->capacity <= t->data->images.count)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: the images are over the limit of %d GiB",
                    t->csv.path, (int)(MAX_LOADED_BYTES >> 30));
    void *grown = memory_can_hold((t->capacity - t->data->images.count) * image_bytes)
                      ? realloc(t->data->images.owned_pixels, (size_t)(t->capacity * image_bytes))
                      : NULL;
    if (!grown)
        return FAIL_MEMORY(error, t->capacity * image_bytes, t->csv.path);
    t->data->images.pixels = t->data->images.owned_pixels = grown;
    return PLEAT_OK;
}

/* Turns the first `count` values into floats, from the back so that it can be done in place. */
static pleat_status widen(table *t, int64_t count, pleat_error *error)
{
    t->first_wide_line = t->row.line;
    t->data->images.type = PLEAT_PIXEL_F32;
    TRY(reserve(t, t->capacity, error));
    while (count-- > 0)
        ((float *)t->data->images.owned_pixels)[count] =
            ((const uint8_t *)t->data->images.pixels)[count];
    return PLEAT_OK;
}

static bool is_byte(double value)
{
    return value >= 0 && value <= UINT8_MAX && value == (uint8_t)value;
}

static pleat_status add_pixels(table *t, pleat_error *error)
{
    pleat_dataset *data = t->data;
    int64_t bytes = 0, fractions = 0;
    bool all_bytes = true;
    if (data->images.count == t->capacity)
        TRY(reserve(t, data->images.count + data->images.count / 2 + 1, error));
    const int64_t size = shape_values(data->images.shape);
    for (int64_t i = t->columns.first; i < t->columns.needed; i++) {
        if (t->columns.pixels[i] == NO_COLUMN)
            continue;
        const slice field = t->row.fields[i];
        const int64_t at = data->images.count * size + t->columns.pixels[i];
        double value;
        if (!csv_number(field, &value))
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: line %" PRId64 ", column %" PRId64 ": '%.*s' is not a number",
                        t->csv.path, t->row.line, i + 1, SLICE_ARGS(field));
        if (!is_byte(value) || field.length > 3)
            csv_note_marks(&t->csv, field, t->row.line);
        bytes += is_byte(value) && value > 1;
        if (data->images.type == PLEAT_PIXEL_U8 && is_byte(value)) {
            ((uint8_t *)data->images.owned_pixels)[at] = (uint8_t)value;
            continue;
        }
        if (data->images.type == PLEAT_PIXEL_U8)
            TRY(widen(t, (data->images.count + 1) * size, error));
        all_bytes = all_bytes && is_byte(value);
        fractions += value != floor(value);
        ((float *)data->images.owned_pixels)[at] = (float)value;
    }
    if (fractions > 0 && t->scale.fractions == 0)
        t->scale.first_fraction_line = t->row.line;
    if (bytes > 0 && all_bytes && t->scale.first_byte_line == 0)
        t->scale.first_byte_line = t->row.line;
    t->scale.fractions += fractions;
    t->scale.bytes += bytes;
    data->images.count++;
    return PLEAT_OK;
}

static void gather_clues(table *t)
{
    const slice *head = &t->row.fields[t->columns.first];
    const slice *tail = &t->row.fields[t->columns.needed - 2];
    double first, second, before_last, last;
    if (!csv_number(head[0], &first) || !csv_number(head[1], &second) ||
        !csv_number(tail[0], &before_last) || !csv_number(tail[1], &last))
        return;
    t->clues.first_rows += fabs(first - second) > fabs(last - before_last);
    t->clues.last_rows += fabs(first - second) < fabs(last - before_last);
    if (is_byte(last))
        t->clues.in_last[(uint8_t)last] = true;
    else
        t->clues.last_has_others = true;
}

/* A pixel is like its neighbour, and a label is not. Labels repeat, and count from 0 or 1 with few
 * gaps. */
static bool label_seems_last(const label_clues *clues, int64_t rows)
{
    int distinct = 0, largest = 0;
    for (int value = 0; value <= UINT8_MAX; value++) {
        distinct += clues->in_last[value];
        largest = clues->in_last[value] ? value : largest;
    }
    const bool counts = !clues->last_has_others && (clues->in_last[0] || clues->in_last[1]) &&
                        distinct > 1 && distinct < rows && largest < 2 * distinct &&
                        largest < UINT8_MAX;
    return rows >= 10 && counts && clues->last_rows > 4 * clues->first_rows &&
           20 * clues->last_rows > rows;
}

/* Returns NULL, or what is wrong with the label. Numbers are spelled one way: 7.0 and 07 are 7. */
static const char *spell_label(table *t, slice field, char name[static MAX_LABEL_BYTES + 1])
{
    double value;
    if (csv_number(field, &value)) {
        csv_note_marks(&t->csv, field, t->row.line);
        snprintf(name, MAX_LABEL_BYTES, "%.0f", value + 0.0);
        return value == floor(value) && fabs(value) <= INT32_MAX
                   ? NULL
                   : "is not a whole number under 2^31; name the label's column in a header";
    }
    if (field.length > MAX_LABEL_BYTES)
        return "is longer than the limit of 255 bytes";
    size_t length = 0;
    for (int64_t i = 0; i < field.length; i++) {
        name[length++] = field.start[i];
        i += field.start[i] == '"' && i + 1 < field.length && field.start[i + 1] == '"';
    }
    name[length] = '\0';
    t->text_labels++;
    if (length == 0 || is_among(name, MISSING_VALUES) || csv_is_error(field))
        return "is missing; give it, or remove the row";
    if (strcspn(name, "\r\n") < length)
        return "runs over several lines; check the quotes";
    return is_utf8(name) ? NULL : "is not UTF-8; save the file as UTF-8";
}

static pleat_status add_label(table *t, pleat_error *error)
{
    const slice field = t->row.fields[t->columns.label];
    char name[MAX_LABEL_BYTES + 1];
    const char *fault = spell_label(t, field, name);
    if (fault)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: line %" PRId64 ": the label '%.*s' %s",
                    t->csv.path, t->row.line, SLICE_ARGS(field), fault);
    return names_add(&t->labels, name, error);
}

static pleat_status add_row(table *t, bool labelled, pleat_error *error)
{
    /* Files that were joined repeat their header. */
    const slice header = t->columns.header, text = t->row.text;
    if (header.length == text.length && memcmp(header.start, text.start, (size_t)text.length) == 0)
        return PLEAT_OK;
    if (t->row.count < t->columns.needed || t->row.count > t->columns.count)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has %" PRId64 " columns, but line %" PRId64
                    " has %" PRId64 "; mend it, or remove it",
                    t->csv.path, t->row.line, t->row.count, t->columns.first_line,
                    t->columns.count);
    TRY(add_pixels(t, error));
    if (t->columns.label != NO_COLUMN && !t->columns.label_is_sure)
        gather_clues(t);
    return labelled ? add_label(t, error) : PLEAT_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Makes each distinct name a class, in the order of their bytes. */
static pleat_status classes_from_names(const name_list *labels, pleat_dataset *data,
                                       pleat_error *error)
{
    const size_t bytes = (size_t)labels->count * sizeof(char *);
    name_list sorted = {.items = malloc(bytes), .count = labels->count};
    if (!sorted.items)
        return FAIL_MEMORY(error, bytes, data->name);
    memcpy(sorted.items, labels->items, bytes);
    names_sort(&sorted);
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < sorted.count && status == PLEAT_OK; i++)
        if (i == 0 || strcmp(sorted.items[i], sorted.items[i - 1]) != 0)
            status = names_add(&data->classes, sorted.items[i], error);
    free(sorted.items);
    char **classes = data->classes.items;
    for (int64_t i = 0; i < labels->count && status == PLEAT_OK; i++)
        data->labels[i] =
            (int32_t)((char **)bsearch(&labels->items[i], classes, (size_t)data->classes.count,
                                       sizeof(char *), compare_names) -
                      classes);
    return status;
}

/* A first column of zeros is a black corner rather than a label, if the last column varies. */
static bool label_seems_a_corner(const pleat_dataset *data)
{
    const int64_t size = shape_values(data->images.shape);
    if (data->images.count < 10 || data->classes.count > 1 ||
        strcmp(data->classes.items[0], "0") != 0)
        return false;
    for (int64_t i = 2; i <= data->images.count; i++)
        if (stored_value(data->images.pixels, data->images.type, i * size - 1) !=
            stored_value(data->images.pixels, data->images.type, size - 1))
            return true;
    return false;
}

/* Among numbers, a word such as '+' may be a class. A rare one such as '2?' is likelier a slip. */
static pleat_status refuse_rare_words(const pleat_dataset *data, pleat_error *error)
{
    enum { RARE = 10 }; /* times smaller than the average class */
    const int64_t classes = data->classes.count;
    int64_t *counts = memory_zeroed(classes, sizeof *counts);
    if (!counts)
        return FAIL_MEMORY(error, 8 * classes, data->name);
    for (int64_t i = 0; i < data->images.count; i++)
        counts[data->labels[i]]++;
    const char *rare = NULL;
    double number;
    for (int64_t i = 0; i < classes && !rare; i++)
        if ((counts[i] == 1 || RARE * counts[i] * classes < data->images.count) &&
            !csv_number(slice_of(data->classes.items[i]), &number))
            rare = data->classes.items[i];
    free(counts);
    return rare ? FAIL(error, PLEAT_ERROR_DATA,
                       "%s: most labels are numbers, but the rare '%s' is not; mend it, or pass "
                       "--exact-labels if it is a class",
                       data->name, rare)
                : PLEAT_OK;
}

/* A spreadsheet's last row may add up the others. */
static pleat_status refuse_total(const table *t, pleat_error *error)
{
    const int64_t last = t->labels.count - 1;
    const char *label = t->labels.items[last];
    if (!is_among(label, "total totals sum average mean") ||
        names_find(&t->labels, label, 0) < last)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: the last row, '%s', seems to sum up the others; remove it, or pass "
                "--exact-labels if it is an image",
                t->data->name, label);
}

/* With a column for each pixel, a row has one label, so a mixture would pass for a class. */
static pleat_status refuse_lists(const pleat_dataset *data, pleat_error *error)
{
    if (data->options.task == PLEAT_TASK_CLASSIFY || !sure_separator(&data->classes))
        return PLEAT_OK;
    return FAIL(
        error, PLEAT_ERROR_DATA,
        "%s: some labels look like lists, such as 'a|b', and a row of pixels has one class; "
        "pass --task classify if each cell is one, or else save arrays with numpy.savez, "
        "with a column of 0 and 1 for each label",
        data->name);
}

static pleat_status make_classes(const pleat_context *context, const table *t, pleat_error *error)
{
    pleat_dataset *data = t->data;
    TRY(dataset_alloc_labels(data, error));
    if (t->text_labels > 0) {
        TRY(classes_from_names(&t->labels, data, error));
        if (!t->packed.is_packed)
            TRY(refuse_lists(data, error));
        if (!data->options.exact_labels)
            TRY(refuse_total(t, error));
        if (2 * t->text_labels < data->images.count && !data->options.exact_labels)
            TRY(refuse_rare_words(data, error));
        return dataset_tidy_classes(context, false, data, error);
    }
    for (int64_t i = 0; i < data->images.count; i++)
        data->labels[i] = (int32_t)strtol(t->labels.items[i], NULL, 10);
    TRY(dataset_number_classes(data, error));
    if (!t->columns.label_is_sure && label_seems_a_corner(data))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the first column is always 0, so the label may be the last; add a header "
                    "that names one column 'label'",
                    data->name);
    return PLEAT_OK;
}

/* Whole numbers are divided by 255 and fractions are not, so a mixture has no one scale. */
static pleat_status check_scale(const table *t, pleat_error *error)
{
    const scale_clues *scale = &t->scale;
    if (t->data->images.type == PLEAT_PIXEL_U8 || t->data->options.pixel_divisor)
        return PLEAT_OK;
    if (scale->fractions == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has a pixel outside 0 to 255, so the scale is unknown; "
                    "mend it, or pass --pixel-divisor 1 or 255",
                    t->csv.path, t->first_wide_line);
    if (scale->first_byte_line > 0 || scale->bytes > scale->fractions)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: line %" PRId64 " has a pixel with a fraction, among whole numbers of up "
                    "to 255; pass --pixel-divisor 255 to read all as 0 to 1, or 1 to keep them",
                    t->csv.path, scale->first_fraction_line);
    return PLEAT_OK;
}

static pleat_status next_row(table *t, pleat_error *error)
{
    return t->packed.is_packed ? packed_next_row(&t->packed, t->split, &t->row, error)
                               : csv_next_row(&t->csv, &t->row, error);
}

static pleat_status find_columns(table *t, bool wants_labels, pleat_error *error)
{
    TRY(packed_begin(&t->csv, &t->data->options, wants_labels, &t->packed, error));
    if (!t->packed.is_packed)
        return csv_find_columns(&t->csv, wants_labels, &t->row, &t->columns, error);
    TRY(next_row(t, error));
    return packed_plain_columns(&t->packed, &t->row, &t->columns, error);
}

static pleat_status read_table(const pleat_context *context, table *t, bool wants_labels,
                               pleat_error *error)
{
    TRY(find_columns(t, wants_labels, error));
    const bool labelled = wants_labels && t->columns.label != NO_COLUMN;
    t->data->images.shape = t->columns.shape;
    const bool needs_order = t->data->images.shape.c > 1 && !t->columns.names_colours;
    if (needs_order && t->data->options.channel_order == PLEAT_CHANNELS_AUTO)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the rows hold images of %s, but nothing says in which order; pass "
                    "--layout nhwc for RGB pixel by pixel, or --layout nchw for plane by plane",
                    t->csv.path, format_shape(t->data->images.shape).chars);
    while (t->row.count > 0) {
        TRY(add_row(t, labelled, error));
        TRY(next_row(t, error));
    }
    TRY(csv_check_marks(&t->csv, error));
    if (label_seems_last(&t->clues, t->data->images.count))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the first column is like a pixel, so the label may be the last; add a "
                    "header that names one column 'label'",
                    t->csv.path);
    TRY(check_scale(t, error));
    if (labelled)
        TRY(make_classes(context, t, error));
    TRY(packed_finish(context, &t->packed, t->data, error));
    return needs_order && t->data->options.channel_order == PLEAT_CHANNELS_LAST
               ? array_move_channels_first(&t->data->images, t->data->name, error)
               : PLEAT_OK;
}

pleat_status load_csv(const pleat_context *context, const char *path, stored_split split,
                      bool wants_labels, pleat_dataset *data, pleat_error *error)
{
    snprintf(data->name, sizeof data->name, "%s", path);
    data->format = "csv";
    table t = {.data = data, .split = split};
    pleat_status status = csv_open(path, &t.csv, error);
    if (status == PLEAT_OK)
        status = read_table(context, &t, wants_labels, error);
    packed_free(&t.packed);
    names_free(&t.labels);
    free(t.columns.pixels);
    free(t.row.fields);
    csv_close(&t.csv);
    return status;
}
