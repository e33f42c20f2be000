/* What the commands read off an evaluation. */
#pragma once

#include "cli.h"

typedef struct {
    int64_t images, right;
    int64_t rival, rival_images; /* the class that it is most often mistaken for, or -1 */
} class_score;

class_score score_of_class(const pleat_evaluation *score, int64_t label);
int64_t confusion_count(const pleat_evaluation *score, int64_t label, int64_t prediction);

typedef struct {
    int64_t sample;
    float loss;
} mistake;

typedef struct {
    mistake *items;
    int64_t count;
} mistake_list;

/* Lists up to `most` misjudged samples, by falling loss. Free worst->items. */
pleat_status worst_mistakes(const pleat_evaluation *score, int64_t most, mistake_list *worst,
                            pleat_error *error);

/* Where a sample was before any were left out. */
int64_t sample_index(const pleat_dataset *data, int64_t index);
printable_text sample_name(const pleat_dataset *data, int64_t index);

/* As flags and JSON spell it. */
const char *task_text(int64_t task);

/* The main scores in a few words, for any task. */
printable_text describe_scores(const pleat_evaluation *score, const pleat_model *model);

/* The keys of the scores of all samples together, which are null for NULL. */
json_t *json_scores(const pleat_evaluation *score, int64_t task);

/* The names of a sample's true answers, or of those that it was given; in a regression, with their
 * numbers. */
printable_text answers_text(const pleat_evaluation *score, const pleat_model *model, int64_t sample,
                            bool given);

/* score_table.c: a row for each class, label or number. Its first column is their names. */
int table_columns(const pleat_evaluation *score);
bool table_has_row(const pleat_evaluation *score, int64_t row);
/* Row -1 has the headings. */
printable_text table_cell(const pleat_evaluation *score, const pleat_model *model, int64_t row,
                          int column);
/* A key with a list for each column of scores. */
json_t *json_of_table(const pleat_evaluation *score);

/* case_scores.c. A figure is a Dice or a PSNR, whichever the evaluation has. */
printable_text score_figure(const pleat_evaluation *score, double value);
printable_text describe_case_scores(const pleat_evaluation *score, const pleat_model *model);

/* The keys of the mean scores, which are null for NULL. */
json_t *json_case_scores(const pleat_evaluation *score);
json_t *json_numbers(const double *values, int64_t count);

typedef struct {
    int64_t index;
    double score;
} ranked_case;

typedef struct {
    ranked_case *items;
    int64_t count;
} case_ranking;

/* The cases that have a score, with the worst first. Free ranking->items. */
pleat_status rank_cases(const pleat_evaluation *score, case_ranking *ranking, pleat_error *error);

/* Of a class's Dice, over the cases that have one. */
typedef struct {
    int64_t cases;
    double least, most;
} class_spread;

class_spread spread_of_class(const pleat_evaluation *score, int64_t label);

/* eval_cases.c. The text ends with up to `most` of the worst cases. */
json_t *json_of_cases(const pleat_dataset *data, const pleat_evaluation *score);
pleat_status print_cases(const pleat_model *model, const pleat_dataset *data,
                         const pleat_evaluation *score, int64_t most, pleat_error *error);

/* As ", top-5 97.50%"; empty where five guesses cover all classes. */
printable_text top5_text(const pleat_evaluation *score);
