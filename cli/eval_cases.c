/* What `eval` says of cases. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "scores.h"

static json_t *json_cases(const pleat_dataset *data, const pleat_evaluation *score)
{
    json_t *cases = json_array();
    for (int64_t i = 0; i < score->samples; i++) {
        json_t *entry =
            json_pack("{s:I, s:o, s:o}", "index", (json_int_t)sample_index(data, i), "file",
                      json_text(pleat_dataset_file(data, i)), score->class_dice ? "dice" : "psnr",
                      json_number(score->case_scores[i]));
        if (score->class_dice)
            json_object_set_new(
                entry, "class_dice",
                json_numbers(score->case_class_dice + i * score->classes, score->classes));
        json_array_append_new(cases, entry);
    }
    return cases;
}

json_t *json_of_cases(const pleat_dataset *data, const pleat_evaluation *score)
{
    return json_pack("{s:I, s:o}", "windows", (json_int_t)score->windows, "cases",
                     json_cases(data, score));
}

static void print_classes(const pleat_model *model, const pleat_evaluation *score)
{
    printf("\n%-24s %8s %8s %8s %8s\n", "class", "cases", "Dice", "lowest", "highest");
    for (int64_t k = 1; k < score->classes; k++) {
        const class_spread s = spread_of_class(score, k);
        printf("%s %8" PRId64 " %8s %8s %8s\n",
               padded(pleat_model_get_info(model)->label_names[k], 24).chars, s.cases,
               score_figure(score, score->class_dice[k]).chars, score_figure(score, s.least).chars,
               score_figure(score, s.most).chars);
    }
}

pleat_status print_cases(const pleat_model *model, const pleat_dataset *data,
                         const pleat_evaluation *score, int64_t most, pleat_error *error)
{
    case_ranking ranking;
    TRY(rank_cases(score, &ranking, error));
    const char *split = pleat_dataset_get_info(data)->split;
    printf("%s on %" PRId64 " case%s", describe_case_scores(score, model).chars, score->samples,
           score->samples == 1 ? "" : "s");
    printf(strcmp(split, "train") == 0 ? "\n" : " of the %s split\n", split);
    if (score->class_dice)
        print_classes(model, score);
    for (int64_t i = 0; i < ranking.count && i < most; i++)
        printf("%s%s: %s\n", i == 0 ? "\nworst cases\n" : "",
               sample_name(data, ranking.items[i].index).chars,
               score_figure(score, ranking.items[i].score).chars);
    free(ranking.items);
    return PLEAT_OK;
}
