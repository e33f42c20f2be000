#include "data/labels/meaning.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "data/classes.h"
#include "data/labels/separator.h"
#include "formats/class_name.h"

/* More distinct whole numbers are as likely a measurement as classes. */
enum { MOST_UNNAMED_NUMBERS = 32 };

void meaning_free(sheet_meaning *meaning)
{
    names_free(&meaning->classes);
    free(meaning->starts);
    free(meaning->labels);
}

/* Cuts each value into its labels, which are numbered by their spellings for now. */
static pleat_status cut_values(const name_list *values, char separator, text_set *spellings,
                               sheet_meaning *meaning, pleat_error *error)
{
    int64_t most = values->count;
    for (int64_t i = 0; i < values->count && separator; i++)
        for (const char *c = values->items[i]; *c; c++)
            most += *c == separator;
    meaning->starts = memory_zeroed(values->count + 1, sizeof *meaning->starts);
    meaning->labels = memory_zeroed(most + 1, sizeof *meaning->labels);
    if (!meaning->starts || !meaning->labels)
        return FAIL_MEMORY(error, 12 * most, "the labels");
    for (int64_t i = 0, end = 0; i < values->count; i++) {
        slice rest = labels_of_cell(values->items[i], separator);
        for (slice label; (label = next_label(&rest, separator)).start;)
            TRY(text_set_add(spellings, label, &meaning->labels[end++], error));
        meaning->starts[i + 1] = end;
    }
    return PLEAT_OK;
}

typedef struct {
    label_sheet *sheet;
    const sheet_meaning *meaning;
    const name_list *spellings;
    int64_t *uses;       /* the rows with each spelling */
    int64_t *first_rows; /* of those */
    /* Has an image for each spelling, so that its labels lead from spellings to classes. */
    pleat_dataset classes;
} naming;

static void count_uses(naming *n)
{
    const label_sheet *sheet = n->sheet;
    for (int64_t row = 0; row < sheet->count; row++) {
        const union sheet_cell *cells = sheet->cells + sheet->rows[row].first_cell;
        for (int64_t cell = 0; cell < sheet->rows[row].cell_count; cell++) {
            const int64_t *starts = n->meaning->starts + cells[cell].value;
            for (int64_t i = starts[0]; i < starts[1]; i++)
                if (n->uses[n->meaning->labels[i]]++ == 0)
                    n->first_rows[n->meaning->labels[i]] = row;
        }
    }
}

static pleat_status refuse_label(const naming *n, int64_t spelling, const char *why,
                                 pleat_error *error)
{
    const char *label = n->spellings->items[spelling];
    return FAIL(error, PLEAT_ERROR_DATA, "%s: the label '%.*s' %s",
                place_of_row(n->sheet, &n->sheet->rows[n->first_rows[spelling]]).chars,
                (int)min64((int64_t)strcspn(label, "\r\n"), 80), label, why);
}

static pleat_status weigh_numbers(naming *n, pleat_error *error)
{
    label_sheet *sheet = n->sheet;
    const int64_t classes = n->classes.classes.count;
    const bool is_named = name_has_word(sheet->label_name, LABEL_COLUMN_NAMES " id code");
    if (sheet->options->task != PLEAT_TASK_AUTO || n->meaning->task != PLEAT_TASK_AUTO)
        return PLEAT_OK;
    if ((is_named || classes <= MOST_UNNAMED_NUMBERS) &&
        (classes <= MOST_UNNAMED_NUMBERS / 2 || 2 * classes <= sheet->count))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: the labels are %" PRId64 " different numbers, from %s to %s; pass --task "
                "regression if they measure something, or --task classify if each is a class",
                n->classes.name, classes, n->classes.classes.items[0],
                n->classes.classes.items[classes - 1]);
}

/* Codes of one width, such as 007, keep their zeros; otherwise 7, 07 and 7.0 are one class. */
static pleat_status name_numbers(naming *n, pleat_error *error)
{
    const name_list *spellings = n->spellings;
    const size_t width = strlen(spellings->items[0]);
    bool are_codes = true;
    for (int64_t i = 0; i < spellings->count; i++) {
        const char *spelling = spellings->items[i];
        are_codes &= strlen(spelling) == width && strspn(spelling, "0123456789") == width;
    }
    for (int64_t i = 0; i < spellings->count && !are_codes; i++) {
        double value;
        csv_number(slice_of(spellings->items[i]), &value);
        if (value != floor(value) || fabs(value) > INT32_MAX)
            return refuse_label(n, i,
                                "is not a whole number under 2^31; pass --task regression to fit "
                                "numbers, or --exact-labels if each is a class",
                                error);
        n->classes.labels[i] = (int32_t)value;
    }
    for (int64_t i = 0; i < spellings->count && are_codes; i++)
        TRY(names_add(&n->classes.classes, spellings->items[i], error));
    TRY(are_codes ? dataset_tidy_classes(n->sheet->context, false, &n->classes, error)
                  : dataset_number_classes(&n->classes, error));
    return weigh_numbers(n, error);
}

static pleat_status name_classes(naming *n, pleat_error *error)
{
    enum { RARE = 10 }; /* times fewer rows than the average label has */
    const label_sheet *sheet = n->sheet;
    const name_list *spellings = n->spellings;
    int64_t numeric_rows = 0, numbers = 0, fractions = 0, rare_word = -1;
    count_uses(n);
    for (int32_t i = 0; i < spellings->count; i++) {
        const char *name = spellings->items[i];
        if (strlen(name) > MAX_LABEL_BYTES)
            return refuse_label(n, i, "is longer than the limit of 255 bytes", error);
        if (strpbrk(name, "\r\n"))
            return refuse_label(n, i, "runs over several lines; check the quotes", error);
        if (!is_utf8(name))
            return refuse_label(n, i, "is not UTF-8; save the file as UTF-8", error);
        double value;
        const bool is_number = csv_number(slice_of(name), &value);
        numbers += is_number;
        fractions += is_number && (value != floor(value) || fabs(value) > INT32_MAX);
        numeric_rows += is_number ? n->uses[i] : 0;
        if (!is_number && (n->uses[i] == 1 || RARE * n->uses[i] * spellings->count < sheet->count))
            rare_word = i;
        n->classes.labels[i] = i;
    }
    const bool are_exact = sheet->options->exact_labels, are_marks = sheet->kind == CELLS_MARKS;
    if (numbers == spellings->count && !are_marks && !(fractions > 0 && are_exact))
        return name_numbers(n, error);
    if (rare_word >= 0 && 2 * numeric_rows > sheet->count && !are_exact && !are_marks)
        return refuse_label(n, rare_word,
                            "is no number, though most are; mend it, or pass --exact-labels if it "
                            "is a class",
                            error);
    for (int64_t i = 0; i < spellings->count; i++)
        TRY(names_add(&n->classes.classes, spellings->items[i], error));
    return dataset_tidy_classes(sheet->context, are_marks, &n->classes, error);
}

static pleat_status make_classes(label_sheet *sheet, const name_list *spellings,
                                 sheet_meaning *meaning, pleat_error *error)
{
    naming n = {sheet,
                meaning,
                spellings,
                .uses = memory_zeroed(spellings->count, sizeof(int64_t)),
                .first_rows = memory_zeroed(spellings->count, sizeof(int64_t)),
                .classes = {.images.count = spellings->count, .options = *sheet->options}};
    snprintf(n.classes.name, sizeof n.classes.name, "%s",
             sheet->sources.count > 0 ? sheet->sources.items[0] : sheet->index->root);
    pleat_status status = n.uses && n.first_rows
                              ? dataset_alloc_labels(&n.classes, error)
                              : FAIL_MEMORY(error, 16 * spellings->count, "the labels");
    if (status == PLEAT_OK)
        status = name_classes(&n, error);
    for (int64_t i = 0; status == PLEAT_OK && i < meaning->starts[sheet->values.texts.count]; i++)
        meaning->labels[i] = n.classes.labels[meaning->labels[i]];
    meaning->classes = n.classes.classes;
    free(n.classes.labels);
    free(n.uses);
    free(n.first_rows);
    return status;
}

static pleat_status name_columns(const label_sheet *sheet, sheet_meaning *meaning,
                                 pleat_error *error)
{
    meaning->task = PLEAT_TASK_REGRESSION;
    for (int64_t i = 0; i < sheet->values.texts.count; i++) {
        const char *name = sheet->values.texts.items[i];
        TRY(names_add_tidy(&meaning->classes, name[0] ? name : "label", error));
    }
    return PLEAT_OK;
}

/* Columns of marks are classes if each row has just one, as pandas' get_dummies makes them. */
static pleat_status find_several(const label_sheet *sheet, bool *has_several, pleat_error *error)
{
    const sheet_row *odd = NULL;
    int64_t with_several = 0, with_none = 0;
    for (const sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++) {
        with_several += row->cell_count > 1;
        with_none += row->cell_count == 0;
        odd = !odd && row->cell_count != 1 ? row : odd;
    }
    *has_several = with_several > 0;
    if (sheet->kind != CELLS_MARKS || !odd ||
        task_of_marks(sheet->count, with_several, with_none) != PLEAT_TASK_AUTO)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s has %" PRId32 " labels; give each image one class, or pass --task multilabel "
                "if it may have any number",
                place_of_row(sheet, odd).chars, odd->cell_count);
}

/* By its columns or its rows, which are in order of file. */
static bool has_several_without_cutting(const label_sheet *sheet)
{
    for (const sheet_row *row = sheet->rows; row < sheet->rows + sheet->count; row++)
        if (row->cell_count > 1 ||
            (row > sheet->rows && row[-1].file == row->file && row->cell_count > 0 &&
             row[-1].cell_count > 0 &&
             sheet->cells[row[-1].first_cell].value != sheet->cells[row->first_cell].value))
            return true;
    return false;
}

/* Names of files and folders are cut only where an option says. */
static pleat_status choose_separator(label_sheet *sheet, char *separator, pleat_error *error)
{
    if (sheet->sources.count == 0 || sheet->goes_by_folders) {
        const char *given = sheet->options->label_separator;
        *separator = (char)(given ? given[0] : '\0');
        return PLEAT_OK;
    }
    const label_cells cells = {sheet->sources.items[0], sheet->label_name, &sheet->values.texts,
                               has_several_without_cutting(sheet)};
    cell_reading reading;
    TRY(find_separator(&cells, sheet->options, &reading, error));
    *separator = reading.separator;
    return reading.remark[0] ? names_add(&sheet->remarks, reading.remark, error) : PLEAT_OK;
}

pleat_status find_meaning(label_sheet *sheet, sheet_meaning *meaning, pleat_error *error)
{
    if (sheet->kind == CELLS_NUMBERS)
        return name_columns(sheet, meaning, error);
    char separator = '\0';
    if (sheet->kind == CELLS_TEXT)
        TRY(choose_separator(sheet, &separator, error));
    if (separator)
        text_append(&sheet->rule, "; '%c' parts the labels of a cell", separator);
    const int64_t task = sheet->options->task;
    bool has_several = task == PLEAT_TASK_MULTILABEL || (task == PLEAT_TASK_AUTO && separator);
    if (task == PLEAT_TASK_AUTO && !separator)
        TRY(find_several(sheet, &has_several, error));
    if (has_several)
        meaning->task = PLEAT_TASK_MULTILABEL;
    text_set spellings = {0};
    pleat_status status = cut_values(&sheet->values.texts, separator, &spellings, meaning, error);
    if (status == PLEAT_OK)
        status = spellings.texts.count > 0 ? make_classes(sheet, &spellings.texts, meaning, error)
                                           : FAIL(error, PLEAT_ERROR_DATA,
                                                  "%s: no image has a label", sheet->index->root);
    text_set_free(&spellings);
    return status;
}
