#include "data/labels/separator.h"

#include <stdio.h>

#include "base/memory.h"
#include "data/labels/text_set.h"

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
    int64_t pieces;    /* that are distinct */
    int64_t joined;    /* those of them that are in a cell with several */
    int64_t recurring; /* those of them that are in another cell too */
    int64_t alone;     /* those of them that are a whole cell too */
    int64_t words;     /* those of them that are no numbers */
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
    *cut = (cutting){0};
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
    cut->pieces = pieces.texts.count;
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

static bool is_plural(const char *column)
{
    return name_has_word(column, "labels classes categories targets names ids attributes findings "
                                 "diagnoses genres objects topics");
}

/* For a comma or a space, which names have too. */
static pleat_status weigh(const label_cells *cells, pleat_task task, char candidate,
                          cell_reading *reading, pleat_error *error)
{
    cutting cut;
    TRY(try_cutting(cells->texts, candidate, &cut, error));
    /* Names have about as many words as there are names, or more. A few labels make many cells. */
    const bool are_mixtures = cells->texts->count > cut.pieces,
               are_tags = name_has_word(cells->column, "tags keywords");
    const char *const marks = candidate == ' ' ? "spaces" : "commas";
    if (cut.joined == 0 || (cells->has_several && (task == PLEAT_TASK_AUTO || !are_mixtures)))
        return PLEAT_OK;
    if (cells->has_several)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: '%.80s' could be one label, or several; pass --label-separator '%c' if "
                    "that parts labels, or --label-separator '|' to keep such cells whole",
                    cells->path, cut.example, candidate);
    const bool is_sure = task == PLEAT_TASK_MULTILABEL || cut.words == 0,
               header_says_several = are_tags || is_plural(cells->column);
    /* Tables of one class for each image are often headed "labels" too, but seldom "tags". */
    const bool cells_agree = are_tags ? are_mixtures
                             : header_says_several
                                 ? cut.alone == cut.joined
                                 : !are_mixtures && 2 * cut.recurring <= cut.joined;
    if (!is_sure && !cells_agree)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: '%.80s' in column '%s' could be one class, or several labels; pass --task "
                    "classify if each cell is a class, or --task multilabel if %s separate labels",
                    cells->path, cut.example, cells->column, marks);
    if (is_sure || header_says_several)
        reading->separator = candidate;
    else
        snprintf(reading->remark, sizeof reading->remark,
                 "%.600s: each cell is read as one class, '%.80s' too; if %s separate several "
                 "labels, pass --task multilabel",
                 cells->path, cut.example, marks);
    return PLEAT_OK;
}

char sure_separator(const name_list *texts)
{
    int64_t lists = 0;
    for (int64_t i = 0; i < texts->count; i++)
        lists += is_list(slice_of(texts->items[i]));
    if (lists == texts->count)
        return any_has(texts, ',') || any_has(texts, '\'') || any_has(texts, '"') ? ',' : ' ';
    for (const char *c = "|;"; *c; c++)
        for (int64_t i = 0; i < texts->count; i++)
            if (count_labels(texts->items[i], *c) > 1)
                return *c;
    return '\0';
}

pleat_status find_separator(const label_cells *cells, const pleat_dataset_options *options,
                            cell_reading *reading, pleat_error *error)
{
    const name_list *texts = cells->texts;
    const pleat_task task = (pleat_task)options->task;
    *reading = (cell_reading){0};
    if (options->label_separator)
        reading->separator = options->label_separator[0];
    else if (task != PLEAT_TASK_CLASSIFY)
        reading->separator = sure_separator(texts);
    if (reading->separator || task == PLEAT_TASK_CLASSIFY)
        return PLEAT_OK;
    /* 1,2 is a number too, unless the task says otherwise. */
    bool has_commas = any_has(texts, ',');
    for (int64_t i = 0; i < texts->count && task == PLEAT_TASK_MULTILABEL; i++)
        has_commas |= strchr(texts->items[i], ',') != NULL;
    if (has_commas)
        TRY(weigh(cells, task, ',', reading, error));
    return !reading->separator && any_has(texts, ' ') ? weigh(cells, task, ' ', reading, error)
                                                      : PLEAT_OK;
}
