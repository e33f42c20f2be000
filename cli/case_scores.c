/* What an evaluation says of cases: Dice for each class and case, or PSNR. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "scores.h"

printable_text score_figure(const pleat_evaluation *score, double value)
{
    printable_text text;
    snprintf(text.chars, sizeof text.chars,
             isnan(value)        ? "none"
             : score->class_dice ? "%.4f"
                                 : "%.2f dB",
             value);
    return text;
}

printable_text describe_case_scores(const pleat_evaluation *score, const pleat_model *model)
{
    const char *const *names = pleat_model_get_info(model)->label_names;
    printable_text text = {""};
    if (!score->class_dice) {
        append_text(&text, "PSNR %s", score_figure(score, score->psnr).chars);
        if (!isnan(score->input_psnr))
            append_text(&text, " (the inputs have %s)",
                        score_figure(score, score->input_psnr).chars);
        return text;
    }
    append_text(&text, "Dice %s", score_figure(score, score->dice).chars);
    for (int64_t k = 1; k < score->classes && score->classes > 2; k++)
        append_text(&text, "%s%s: %s%s", k == 1 ? " (" : ", ", printable(names[k]).chars,
                    score_figure(score, score->class_dice[k]).chars,
                    k + 1 == score->classes ? ")" : "");
    return text;
}

json_t *json_numbers(const double *values, int64_t count)
{
    json_t *list = values ? json_array() : json_null();
    for (int64_t i = 0; values && i < count; i++)
        json_array_append_new(list, json_number(values[i]));
    return list;
}

json_t *json_case_scores(const pleat_evaluation *score)
{
    static const pleat_evaluation none = {.dice = NAN, .psnr = NAN, .input_psnr = NAN};
    score = score ? score : &none;
    return json_pack("{s:o, s:o, s:o, s:o}", "dice", json_number(score->dice), "class_dice",
                     json_numbers(score->class_dice, score->classes), "psnr",
                     json_number(score->psnr), "input_psnr", json_number(score->input_psnr));
}

static int by_rising_score(const void *left, const void *right)
{
    const ranked_case *a = left, *b = right;
    return a->score != b->score ? (a->score > b->score) - (a->score < b->score)
                                : (a->index > b->index) - (a->index < b->index);
}

pleat_status rank_cases(const pleat_evaluation *score, case_ranking *ranking, pleat_error *error)
{
    *ranking = (case_ranking){.items = calloc((size_t)score->samples, sizeof *ranking->items)};
    if (!ranking->items)
        return OUT_OF_MEMORY(error, "the list of cases");
    for (int64_t i = 0; i < score->samples; i++)
        if (!isnan(score->case_scores[i]))
            ranking->items[ranking->count++] = (ranked_case){i, score->case_scores[i]};
    qsort(ranking->items, (size_t)ranking->count, sizeof *ranking->items, by_rising_score);
    return PLEAT_OK;
}

class_spread spread_of_class(const pleat_evaluation *score, int64_t label)
{
    class_spread spread = {.least = NAN, .most = NAN};
    for (int64_t i = 0; i < score->samples; i++) {
        const double dice = score->case_class_dice[i * score->classes + label];
        spread.cases += !isnan(dice);
        spread.least = fmin(spread.least, dice);
        spread.most = fmax(spread.most, dice);
    }
    return spread;
}
