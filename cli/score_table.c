/* The scores of each class, label or number, as the terminal, a report and JSON all list them. */
#include <math.h>

#include "scores.h"

typedef struct {
    const char *heading, *key, *format;
} table_column;

static const table_column of_classes[] = {{"images", "class_samples", "%.0f"},
                                          {"precision", "class_precision", "%.4f"},
                                          {"recall", "class_recall", "%.4f"},
                                          {"F1", "class_f1", "%.4f"},
                                          {"AUC", "class_auc", "%.4f"}},
                          of_numbers[] = {{"MAE", "column_mae", "%.4g"},
                                          {"RMSE", "column_rmse", "%.4g"},
                                          {"R2", "column_r2", "%.4f"}};

static const table_column *column_at(const pleat_evaluation *score, int column)
{
    return (score->class_scores ? of_classes : of_numbers) + column - 1;
}

static double value_at(const pleat_evaluation *score, int64_t row, int column)
{
    if (!score->class_scores) {
        const pleat_number_score *n = &score->number_scores[row];
        return (const double[]){n->mae, n->rmse, n->r2}[column - 1];
    }
    const pleat_class_score *c = &score->class_scores[row];
    return (const double[]){(double)c->samples, c->precision, c->recall, c->f1, c->auc}[column - 1];
}

int table_columns(const pleat_evaluation *score)
{
    const size_t bytes = score->class_scores ? sizeof of_classes : sizeof of_numbers;
    return score->class_scores || score->number_scores ? 1 + (int)(bytes / sizeof(table_column))
                                                       : 0;
}

bool table_has_row(const pleat_evaluation *score, int64_t row)
{
    return row < 0 || !score->class_scores || !isnan(score->class_scores[row].f1);
}

printable_text table_cell(const pleat_evaluation *score, const pleat_model *model, int64_t row,
                          int column)
{
    if (column == 0)
        return printable(row >= 0               ? pleat_model_get_info(model)->label_names[row]
                         : score->number_scores ? "column"
                         : score->labels        ? "class"
                                                : "label");
    if (row < 0)
        return printable(column_at(score, column)->heading);
    const double value = value_at(score, row, column);
    printable_text text;
    snprintf(text.chars, sizeof text.chars,
             isnan(value) ? "none" : column_at(score, column)->format, value);
    return text;
}

json_t *json_of_table(const pleat_evaluation *score)
{
    json_t *object = json_object();
    for (int column = 1; column < table_columns(score); column++) {
        json_t *list = json_array();
        for (int64_t row = 0; row < score->classes; row++)
            json_array_append_new(list, score->class_scores && column == 1
                                            ? json_integer(score->class_scores[row].samples)
                                            : json_number(value_at(score, row, column)));
        json_object_set_new(object, column_at(score, column)->key, list);
    }
    return object;
}

printable_text top5_text(const pleat_evaluation *score)
{
    printable_text text = {""};
    if (score->classes > 5)
        append_text(&text, ", top-5 %.2f%%", 100 * score->top5_accuracy);
    return text;
}
