/* The options of a training run. */
#include <math.h>

#include "training_run.h"

/* Each optimizer brings its own rate and decay. Trained weights, and all tasks but classification,
 * take AdamW, but that would wreck such weights at a rate that was meant for SGD, so such a rate,
 * or a flag that only SGD has, selects SGD.
 */
static void choose_optimizer(const arguments *args, const pleat_model_info *info,
                             pleat_train_options *o)
{
    const bool takes_adamw = info->trained || works_on_scans(info->task) || has_answers(info->task);
    const bool suits_sgd =
        args->nesterov != NOT_GIVEN ||
        (info->trained && args->lr >= 5 * fmin(info->learning_rates[PLEAT_ADAMW], 1e-3));
    if (args->optimizer == NOT_GIVEN && takes_adamw && suits_sgd)
        print_notice(NULL, "using SGD, which these flags suit; --optimizer adamw insists on AdamW");
    o->optimizer = given_or(args->optimizer, takes_adamw && !suits_sgd ? PLEAT_ADAMW : PLEAT_SGD);
    o->learning_rate = info->learning_rates[o->optimizer];
    o->weight_decay = info->weight_decays[o->optimizer];
}

pleat_train_options recipe_of(const arguments *args, const pleat_model *model)
{
    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, model);
    if (!o.resume)
        choose_optimizer(args, pleat_model_get_info(model), &o);
    o.steps = given_or(args->steps, args->epochs == NOT_GIVEN ? o.steps : 0);
    o.epochs = given_or(args->epochs, o.epochs);
    o.batch = given_or(args->batch, o.batch);
    o.micro_batches = given_or(args->micro_batches, o.micro_batches);
    o.optimizer = given_or(args->optimizer, o.optimizer);
    o.learning_rate = real_given_or(args->lr, o.learning_rate);
    o.momentum = real_given_or(args->momentum, o.momentum);
    o.nesterov = given_or(args->nesterov, o.nesterov);
    o.beta2 = real_given_or(args->beta2, o.beta2);
    o.epsilon = real_given_or(args->epsilon, o.epsilon);
    o.weight_decay = real_given_or(args->weight_decay, o.weight_decay);
    o.schedule = given_or(args->schedule, o.schedule);
    o.warmup = real_given_or(args->warmup, o.warmup);
    o.label_smoothing = real_given_or(args->label_smoothing, o.label_smoothing);
    o.clip_norm = real_given_or(args->clip_norm, o.clip_norm);
    o.loss = args->loss == NOT_GIVEN ? o.loss : PLEAT_LOSS_DICE + args->loss;
    o.foreground_share = real_given_or(args->foreground_share, o.foreground_share);
    o.class_weights = given_or(args->class_weights, o.class_weights);
    o.patience = given_or(args->patience, o.patience);
    o.keep_last = given_or(args->keep, o.keep_last);
    o.augment = given_or(args->augment, o.augment);
    o.seed = args->seed == NOT_GIVEN ? o.seed : (uint64_t)args->seed;
    o.freeze = args->freeze ? args->freeze : o.freeze;
    take_rank_flags(args, &o);
    if (o.optimizer == PLEAT_SGD && (args->beta2 != NOT_GIVEN || args->epsilon != NOT_GIVEN))
        notice("--beta2 and --epsilon have no effect on SGD; --optimizer adamw uses them");
    return o;
}
