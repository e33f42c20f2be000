/* How a new model prepares its images: as the options say, else as its weights were trained, else
 * as is usual for the network, else by the data. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/preprocess.h"
#include "open/opening.h"

/* A graph that starts with constants may well be standardising its input itself. */
static bool says_nothing_of_pixels(const pleat_model *m)
{
    return !m || (!m->preprocessing.is_stated && !is_constant(&m->graph.nodes[1], WEIGHT));
}

static tensor_name without_underscores(const char *name)
{
    tensor_name plain = {""};
    for (size_t length = 0; *name; name++)
        if (*name != '_')
            plain.chars[length++] = *name;
    return plain;
}

/* As "resnet18" is in "gluon_resnet18_v1b", and "mobilenet_v2" in "mobilenetv2_100". */
static bool is_architecture(const char *builtin, const char *architecture)
{
    return !architecture[0] ||
           strstr(without_underscores(architecture).chars, without_underscores(builtin).chars);
}

pleat_status read_timm_config(const opening *o, donor *d, pleat_error *error)
{
    timm_config *config = &d->config;
    if (!says_nothing_of_pixels(d->model))
        return PLEAT_OK;
    TRY(timm_config_read(d->in.path, config, error));
    if (config->input.c > 0 && o->builtin &&
        !is_architecture(o->builtin->name, config->architecture)) {
        context_notice(o->context, "%s is for %s, not %s, so it is not used", config->path.chars,
                       config->architecture, o->builtin->name);
        config->input = (tensor_shape){0};
    }
    return PLEAT_OK;
}

static int64_t shorter_side(const pleat_model *model)
{
    return min64(model->info.input[1], model->info.input[2]);
}

static bool is_for_imagenet(const opening *o)
{
    return o->builtin && o->builtin->imagenet;
}

static preprocessing imagenet_steps(const pleat_model *model)
{
    static float mean[] = {0.485F, 0.456F, 0.406F}, deviation[] = {0.229F, 0.224F, 0.225F};
    return (preprocessing){.standardize = PLEAT_STANDARDIZE_CHANNEL,
                           .mean = mean,
                           .deviation = deviation,
                           .resize = shorter_side(model) * 256 / 224};
}

/* The model whose steps the weights were trained with, or NULL. A file with no names that takes
 * plain pixels has only been given that for want of better, which ImageNet's networks have. */
static const pleat_model *model_with_steps(const opening *o)
{
    const pleat_model *known = described(o);
    if (!known || known->info.input[0] != o->model->info.input[0])
        return NULL;
    const bool guessed =
        !known->classes_are_named && known->preprocessing.standardize == PLEAT_STANDARDIZE_NONE;
    return guessed && is_for_imagenet(o) ? NULL : known;
}

/* The arrays are borrowed. Without them, the statistics are to be taken from the data. */
static preprocessing default_steps(const opening *o)
{
    const pleat_model *model = o->model, *known = model_with_steps(o);
    timm_config *config = o->weights ? &o->weights->config : NULL;
    if (config && config->input.c == model->info.input[0])
        return (preprocessing){.standardize = PLEAT_STANDARDIZE_CHANNEL,
                               .mean = config->mean,
                               .deviation = config->deviation,
                               .resize =
                                   (int64_t)floor((double)shorter_side(model) / config->crop_share),
                               .bicubic = config->bicubic,
                               .is_stated = true};
    if (known) {
        preprocessing steps = known->preprocessing;
        steps.resize = steps.resize * shorter_side(model) / shorter_side(known);
        return steps;
    }
    preprocessing steps = is_for_imagenet(o)
                              ? imagenet_steps(model)
                              : (preprocessing){.standardize = PLEAT_STANDARDIZE_CHANNEL};
    if (model->info.input[0] != 3)
        steps.mean = steps.deviation = NULL;
    return steps;
}

static pleat_status choose_steps(const opening *o, preprocessing *steps, pleat_error *error)
{
    const pleat_standardize asked = (pleat_standardize)o->options->standardize;
    const bool imagenet = asked == PLEAT_STANDARDIZE_IMAGENET;
    *steps = default_steps(o);
    if (asked == PLEAT_STANDARDIZE_DEFAULT || (o->task && o->weights == &o->checkpoint))
        return PLEAT_OK;
    if (o->weights == &o->checkpoint)
        return (imagenet ? PLEAT_STANDARDIZE_CHANNEL : asked) == steps->standardize
                   ? PLEAT_OK
                   : FAIL(error, PLEAT_ERROR_ARGUMENT,
                          "a run cannot be resumed with another kind of standardisation");
    if (imagenet && o->model->info.input[0] != 3)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "ImageNet's statistics are for 3 channels, and this network takes %" PRId64,
                    o->model->info.input[0]);
    *steps = imagenet ? imagenet_steps(o->model)
                      : (preprocessing){.standardize = asked,
                                        .resize = steps->resize,
                                        .bicubic = steps->bicubic};
    return PLEAT_OK;
}

static void explain_steps(const opening *o, const preprocessing *steps)
{
    const donor *d = o->weights;
    const pleat_model *model = o->model;
    /* Examples stand for arrays that go in as they are. */
    if (o->options->example_count > 0 || o->task)
        return;
    if (d && steps->mean == d->config.mean)
        context_notice(o->context, "preparing images as %s says", d->config.path.chars);
    else if (d && d->model && steps->mean == d->model->preprocessing.mean && !steps->is_stated)
        context_notice(
            o->context,
            "%s does not say how to prepare images: by default, pixels go in as 0 to 1, "
            "not standardised%s%s",
            d->in.path,
            model->classes_are_named || model->info.classes == 0 ? ""
                                                                 : ", and classes are numbered",
            model->info.input[0] == 3 ? "; most of PyTorch's want --standardize imagenet" : "");
}

pleat_status fill_preprocessing(const opening *o, pleat_error *error)
{
    const pleat_dataset *data = o->options->data;
    const tensor_shape input = o->model->graph.nodes[0].shape;
    preprocessing steps, *p = &o->model->preprocessing;
    TRY(choose_steps(o, &steps, error));
    explain_steps(o, &steps);
    p->standardize = steps.standardize;
    p->resize = steps.resize;
    p->bicubic = steps.bicubic;
    p->in_graph = o->source.model && o->source.model->preprocessing.in_graph;
    if (steps.mean) {
        floats_copy(p->mean, steps.mean, input.c);
        floats_copy(p->deviation, steps.deviation, input.c);
    }
    if (steps.mean || !data || o->task || steps.standardize != PLEAT_STANDARDIZE_CHANNEL)
        return PLEAT_OK;
    return preprocessing_fit(o->context, data, input, p, error);
}
