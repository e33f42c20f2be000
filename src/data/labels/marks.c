#include "data/labels/marks.h"

#include <stdio.h>

pleat_mark_meaning meaning_of_mark(const pleat_dataset_options *options, mark found)
{
    const int64_t meanings[] = {[NO_MARK] = PLEAT_MARK_AUTO,
                                [MARK_YES] = PLEAT_MARK_YES,
                                [MARK_NO] = PLEAT_MARK_NO,
                                [MARK_MINUS_ONE] = options->uncertain,
                                [MARK_EMPTY] = options->blanks};
    return (pleat_mark_meaning)meanings[found];
}

static bool has_mark(const label_sheet *sheet, mark kind)
{
    return sheet->first_marks[kind].row.line > 0;
}

void sheet_note_mark(label_sheet *sheet, const sheet_row *row, const char *column, mark found)
{
    if (has_mark(sheet, found))
        return;
    sheet->first_marks[found].row = *row;
    snprintf(sheet->first_marks[found].column, sizeof sheet->first_marks->column, "%s", column);
}

static bool is_open(const label_sheet *sheet, mark kind)
{
    return has_mark(sheet, kind) && meaning_of_mark(sheet->options, kind) == PLEAT_MARK_AUTO;
}

/* This is no fault of some rows, which --skip-bad-files could pass over. */
static pleat_status refuse_open_marks(const label_sheet *sheet, pleat_error *error)
{
    const bool minus = is_open(sheet, MARK_MINUS_ONE), blank = is_open(sheet, MARK_EMPTY);
    const int ways =
        has_mark(sheet, MARK_NO) + has_mark(sheet, MARK_MINUS_ONE) + has_mark(sheet, MARK_EMPTY);
    if (ways < 2 || (!minus && !blank))
        return PLEAT_OK;
    const mark shown = minus ? MARK_MINUS_ONE : MARK_EMPTY;
    return FAIL(
        error, PLEAT_ERROR_DATA,
        "%s: column '%s' %s, which could mean no or unknown, since other cells %s; say what %s%s%s",
        place_of_row(sheet, &sheet->first_marks[shown].row).chars, sheet->first_marks[shown].column,
        minus ? "has '-1'" : "is blank",
        has_mark(sheet, MARK_NO) ? "have 0"
        : minus                  ? "are blank"
                                 : "have -1",
        minus ? "-1 means with --uncertain no, yes or skip" : "",
        minus && blank ? ", and what " : "", blank ? "blanks mean with --blanks no or skip" : "");
}

/* Among zeros and ones, an empty row is not one that has none of the labels. */
static pleat_status settle_blank_rows(label_sheet *sheet, pleat_error *error)
{
    const int64_t blanks = sheet->options->blanks;
    const bool is_open_blank =
        blanks == PLEAT_MARK_AUTO && (has_mark(sheet, MARK_NO) || has_mark(sheet, MARK_MINUS_ONE));
    int64_t kept = 0;
    for (int64_t i = 0; i < sheet->count; i++) {
        sheet_row row = sheet->rows[i];
        if (row.first_cell < 0 && is_open_blank)
            TRY(sheet_add_fault(sheet, &row, error,
                                "the labels are missing, unless --blanks no makes them 0"));
        if (row.first_cell < 0 && (is_open_blank || blanks == PLEAT_MARK_SKIP))
            continue;
        if (row.first_cell < 0 && sheet->kind == CELLS_TEXT && blanks == PLEAT_MARK_NO) {
            row.first_cell = sheet->cell_count;
            row.cell_count = 1;
            TRY(sheet_add_text(sheet, slice_of("0"), error));
        }
        row.first_cell = max64(row.first_cell, 0);
        sheet->rows[kept++] = row;
    }
    sheet->count = kept;
    return PLEAT_OK;
}

pleat_status sheet_settle_marks(label_sheet *sheet, pleat_error *error)
{
    static const char *const effects[] = {[PLEAT_MARK_NO] = "is 0",
                                          [PLEAT_MARK_SKIP] = "leaves its image out",
                                          [PLEAT_MARK_YES] = "is 1"};
    const pleat_dataset_options *options = sheet->options;
    if (!sheet->holds_marks && (options->blanks || options->uncertain))
        TRY(sheet_add_remark(sheet, error,
                             "--blanks and --uncertain have no effect, since the labels are not "
                             "columns of 0 and 1"));
    if (sheet->holds_marks && options->blanks)
        text_append(&sheet->rule, "; a blank %s", effects[options->blanks]);
    if (sheet->holds_marks && options->uncertain)
        text_append(&sheet->rule, "; -1 %s", effects[options->uncertain]);
    TRY(refuse_open_marks(sheet, error));
    return settle_blank_rows(sheet, error);
}
