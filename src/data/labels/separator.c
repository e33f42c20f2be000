#include "data/labels/separator.h"

#include "base/memory.h"

static bool is_list(slice cell)
{
    return cell.length > 1 && cell.start[0] == '[' && cell.start[cell.length - 1] == ']';
}

slice labels_of_cell(const char *cell, char separator)
{
    const slice text = slice_of(cell);
    return separator && is_list(text) ? (slice){cell + 1, text.length - 2} : text;
}

slice next_label(slice *rest, char separator)
{
    while (rest->start) {
        slice label = slice_trim(slice_cut(rest, (char[]){separator, '\0'}));
        if (separator && label.length > 1 && strchr("'\"", label.start[0]) &&
            label.start[label.length - 1] == label.start[0])
            label = (slice){label.start + 1, label.length - 2};
        if (label.length > 0)
            return label;
    }
    return (slice){0};
}

/* What cutting the distinct cells at one separator would give. Labels recur in many mixtures; most
 * words of names are in just one. */
typedef struct {
    int64_t joined;       /* distinct pieces of the cells that have several */
    int64_t recurring;    /* those of them that are in another cell too */
    int64_t alone;        /* those of them that are a whole cell too */
    int64_t words;        /* those of them that are no numbers */
    int64_t fewest, most; /* pieces in a cell */
    const char *example;
} cutting;

typedef struct {
    int32_t cells, last_cell; /* that have it; the second plus 1 */
    bool is_joined, is_alone;
} piece_use;

static int64_t count_labels(const char *cell, char separator)
{
    int64_t count = 0;
    for (slice rest = labels_of_cell(cell, separator); next_label(&rest, separator).start;)
        count++;
    return count;
}

/* With no `uses`, it only collects the pieces. */
static pleat_status note_pieces(const name_list *cells, char separator, text_set *pieces,
                                piece_use *uses, cutting *cut, pleat_error *error)
{
    for (int32_t i = 0; i < cells->count; i++) {
        const int64_t count = count_labels(cells->items[i], separator);
        cut->fewest = min64(cut->fewest, count);
        cut->most = max64(cut->most, count);
        cut->example = !cut->example && count > 1 ? cells->items[i] : cut->example;
        slice rest = labels_of_cell(cells->items[i], separator);
        for (slice label; (label = next_label(&rest, separator)).start;) {
            int32_t piece;
            TRY(text_set_add(pieces, label, &piece, error));
            if (!uses)
                continue;
            uses[piece].cells += uses[piece].last_cell != i + 1;
            uses[piece].last_cell = i + 1;
            uses[piece].is_joined |= count > 1;
            uses[piece].is_alone |= count == 1;
        }
    }
    return PLEAT_OK;
}

static pleat_status try_cutting(const name_list *cells, char separator, cutting *cut,
                                pleat_error *error)
{
    *cut = (cutting){.fewest = INT64_MAX};
    text_set pieces = {0};
    pleat_status status = note_pieces(cells, separator, &pieces, NULL, cut, error);
    piece_use *uses = memory_zeroed(pieces.texts.count + 1, sizeof *uses);
    if (status == PLEAT_OK)
        status = uses ? note_pieces(cells, separator, &pieces, uses, cut, error)
                      : FAIL_MEMORY(error, 12 * pieces.texts.count, "the labels");
    for (int64_t i = 0; i < pieces.texts.count && status == PLEAT_OK; i++) {
        double number;
        cut->joined += uses[i].is_joined;
        cut->recurring += uses[i].is_joined && uses[i].cells > 1;
        cut->alone += uses[i].is_joined && uses[i].is_alone;
        cut->words += uses[i].is_joined && !csv_number(slice_of(pieces.texts.items[i]), &number);
    }
    free(uses);
    text_set_free(&pieces);
    return status;
}

static bool any_has(const name_list *cells, char separator)
{
    double number;
    for (int64_t i = 0; i < cells->count; i++)
        if (strchr(cells->items[i], separator) && !csv_number(slice_of(cells->items[i]), &number))
            return true;
    return false;
}

/* Whether columns or rows already give an image several labels. The rows are in order of file. */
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

/* For a comma or a space, which names have too. It parts words only if the task or the header says
 * that there are several. How they recur is just a reason to ask. */
static pleat_status weigh(label_sheet *sheet, char candidate, char *separator, pleat_error *error)
{
    cutting cut;
    TRY(try_cutting(&sheet->values.texts, candidate, &cut, error));
    if (cut.joined == 0 || has_several_without_cutting(sheet))
        return PLEAT_OK;
    const bool are_tags = name_has_word(sheet->label_name, "tags"),
               is_plural = are_tags ||
                           name_has_word(sheet->label_name, "labels classes categories targets"),
               most_recur = 2 * cut.recurring > cut.joined;
    if (sheet->options->task == PLEAT_TASK_MULTILABEL || !cut.words || (are_tags && most_recur) ||
        (is_plural && cut.alone == cut.joined)) {
        *separator = candidate;
        return PLEAT_OK;
    }
    if (are_tags || (is_plural && cut.alone > 0) ||
        (most_recur && (is_plural || cut.alone > 0 || cut.fewest < cut.most)))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: '%.80s' could be one class, or several labels; pass --task classify if "
                    "each cell is a class, or --task multilabel if '%c' parts labels",
                    sheet->sources.items[0], cut.example, candidate);
    return !most_recur
               ? PLEAT_OK
               : sheet_add_remark(sheet, error,
                                  "%s: each cell is read as one class, '%.80s' too; if '%c' parts "
                                  "several labels, pass --task multilabel",
                                  sheet->sources.items[0], cut.example, candidate);
}

pleat_status find_separator(label_sheet *sheet, char *separator, pleat_error *error)
{
    const pleat_dataset_options *options = sheet->options;
    const name_list *cells = &sheet->values.texts;
    *separator = (char)(options->label_separator ? options->label_separator[0] : '\0');
    if (*separator || options->task == PLEAT_TASK_CLASSIFY || sheet->sources.count == 0 ||
        sheet->goes_by_folders)
        return PLEAT_OK;
    int64_t lists = 0;
    for (int64_t i = 0; i < cells->count; i++)
        lists += is_list(slice_of(cells->items[i]));
    if (lists == cells->count) {
        *separator = any_has(cells, ',') || any_has(cells, '\'') || any_has(cells, '"') ? ',' : ' ';
        return PLEAT_OK;
    }
    for (const char *c = "|;"; *c && !*separator; c++)
        for (int64_t i = 0; i < cells->count && !*separator; i++)
            *separator = (char)(count_labels(cells->items[i], *c) > 1 ? *c : '\0');
    /* 1,2 is a number too, unless the task says otherwise. */
    bool has_commas = any_has(cells, ',');
    for (int64_t i = 0; i < cells->count && options->task == PLEAT_TASK_MULTILABEL; i++)
        has_commas |= strchr(cells->items[i], ',') != NULL;
    if (!*separator && (has_commas || any_has(cells, ' ')))
        TRY(weigh(sheet, has_commas ? ',' : ' ', separator, error));
    return PLEAT_OK;
}
