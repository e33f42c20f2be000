/* Built-in networks, weights from elsewhere, new heads and frozen layers. */
#include <math.h>
#include <stdio.h>

#include "formats/safetensors.h"
#include "model/builtin.h"
#include "model/freeze.h"
#include "model/model.h"
#include "model/weight_names.h"
#include "support.h"

#define BODY                                                                                     \
    "pleat-model 1\nconv stem filters=6 kernel=4 stride=4\nbatchnorm norm\nrelu\nconv layer1.0 " \
    "filters=8 kernel=3\nbatchnorm layer1.1\nrelu\nglobal_avgpool\n"
#define NET BODY "dense fc outputs=classes"

static pleat_context *context;
static pleat_dataset *toys;

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 40, 8);
    context = test_context(2, false);
    return (int)pleat_dataset_open(context, "toys", NULL, &toys, &last_error);
}

static int tear_down(void **state)
{
    pleat_dataset_destroy(toys);
    pleat_context_destroy(context);
    return leave_scratch_folder(state);
}

static float *tensor_of(const pleat_model *model, const char *layer, int index)
{
    return model->weights +
           model->graph.nodes[graph_find(&model->graph, layer)].params[index].offset;
}

/* A model for colour images, saved as PyTorch would: names with a prefix, and no metadata. */
static pleat_model *write_bare_weights(const char *path, const char *prefix, const char *text,
                                       int64_t classes)
{
    pleat_model *model;
    ASSERT_OK(model_parse(slice_of(text), &(data_outline){image_shape(3, 28, 28), classes}, &model,
                          &last_error));
    model_randomize(model, 7);
    stored_tensor tensors[32];
    char names[32][160];
    int count = 0;
    for (const node *n = model->graph.nodes; n < model->graph.nodes + model->graph.count; n++) {
        for (const parameter *p = n->params; p < n->params + n->param_count; p++, count++) {
            snprintf(names[count], sizeof names[count], "%s%s.%s", prefix, n->name, p->suffix);
            tensors[count] = (stored_tensor){.name = names[count],
                                             .rank = p->rank,
                                             .count = p->size,
                                             .values = model->weights + p->offset,
                                             .part = {0, p->size}};
            memcpy(tensors[count].shape, p->shape, sizeof p->shape);
        }
    }
    json_t *metadata = json_object();
    ASSERT_OK(safetensors_save(&plain_context()->world, path, metadata, tensors, count,
                               &(pleat_save_options){0}, &last_error));
    json_decref(metadata);
    return model;
}

static pleat_status open_with(const char *text, const char *weights, bool fine_tune,
                              pleat_model **model)
{
    const pleat_model_options options = {
        .size = sizeof options, .data = toys, .weights = weights, .fine_tune = fine_tune};
    notices[0] = '\0';
    return pleat_model_parse(context, text, &options, model, &last_error);
}

static void built_in_models_have_their_namesakes_sizes(void **state)
{
    static const int64_t parameters[] = {51902,    51902,   61100840, 138357544, 11689512, 272474,
                                         25557032, 3504872, 5483032,  5288548,   3695520};
    for (int i = 0; builtin_at(i)->describe; i++) {
        text_buffer text = {0};
        graph g;
        text_append(&text, "pleat-model 2\n");
        builtin_at(i)->describe(builtin_at(i)->usual.input, &text);
        ASSERT_OK(description_parse(slice_of(text.chars), &builtin_at(i)->usual, &g, &last_error));
        assert_int_equal(g.parameters, parameters[i]);
        graph_free(&g);
        free(text.chars);
    }
}

static void tensors_are_known_by_other_libraries_names(void **state)
{
    static const char *const pairs[][2] = {
        {"bn1", "resnet.embedder.embedder.normalization.weight"},
        {"layer3.5.conv3", "resnet.encoder.stages.2.layers.5.layer.2.convolution.weight"},
        {"layer1.0.downsample.1", "resnet.encoder.stages.0.layers.0.shortcut.normalization.weight"},
        {"features.5.conv.2", "blocks.2.1.conv_pwl.weight"},
        {"stages.0.blocks.1.gamma", "stages.0.blocks.1.gamma"}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        node n = {.param_count = 1, .params = {{.suffix = "weight"}}};
        snprintf(n.name, sizeof n.name, "%s", pairs[i][0]);
        int found = 0;
        for (int naming = 0; naming < NAMINGS; naming++)
            found += strcmp(weight_name(&n, 0, naming).chars, pairs[i][1]) == 0;
        assert_int_equal(found, 1);
    }
}

static void built_in_models_fit_their_data(void **state)
{
    const pleat_model_options options = {.size = sizeof options, .data = toys};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(context, "resnet20", &options, &model, &last_error));
    assert_true(model->info.input[0] == 1 && model->info.input[1] == TOY_SIZE &&
                model->info.classes == TOY_CLASSES);
    pleat_model_destroy(model);
    ASSERT_OK(pleat_model_open(context, "mobilenet_v2", &options, &model, &last_error));
    assert_true(model->info.input[0] == 1 && model->info.input[1] == 224 &&
                model->preprocessing.resize == 256);
    pleat_model_destroy(model);
    ASSERT_OK(pleat_model_open(context, "mobilenet_v2", NULL, &model, &last_error));
    assert_true(model->preprocessing.mean[2] == 0.406F && model->info.classes == 1000);
    pleat_model_destroy(model);
}

static void the_head_is_replaced_only_for_other_classes(void **state)
{
    for (int classes = TOY_CLASSES; classes <= TOY_CLASSES + 1; classes++) {
        pleat_model *donor = write_bare_weights("bare", "module.", NET, classes), *model;
        ASSERT_OK(open_with(NET, "bare", true, &model));
        assert_true(model->info.input[0] == 3 && model->info.classes == TOY_CLASSES &&
                    model->info.trained);
        assert_memory_equal(tensor_of(model, "layer1.0", 0), tensor_of(donor, "layer1.0", 0), 64);
        const bool replaced = *tensor_of(model, "fc", 0) != *tensor_of(donor, "fc", 0);
        assert_int_equal(replaced, classes != TOY_CLASSES);
        assert_int_equal(replaced, strstr(notices, "replaced the head, fc,") != NULL);
        ASSERT_CONTAINS(notices, replaced ? "loaded 12 tensors from bare" : "loaded 14 tensors");
        pleat_model_destroy(model);

        /* For inference the head is the weights', whatever the data. */
        ASSERT_OK(open_with(NET, "bare", false, &model));
        assert_int_equal(model->info.classes, classes);
        ASSERT_OK(pleat_model_name_classes(model, (const char *[]){"a", "b", "c", "d", "e"},
                                           classes, &last_error));
        ASSERT_OK(pleat_model_save(context, model, "named", NULL, &last_error));
        pleat_model_destroy(model);
        ASSERT_OK(open_with(NET, "named", true, &model));
        ASSERT_CONTAINS(notices, "replaced the head");
        pleat_model_destroy(model);
        pleat_model_destroy(donor);
    }
}

static void small_images_are_shifted_and_not_cropped(void **state)
{
    for (int large = 0; large < 2; large++) {
        pleat_model *model;
        pleat_model_options options = {sizeof options, toys,
                                       .input = {0, large ? 56 : 32, large ? 56 : 32}};
        ASSERT_OK(pleat_model_open(context, "mobilenet_v2", &options, &model, &last_error));
        ASSERT_OK(pleat_model_save(context, model, "sized", NULL, &last_error));
        pleat_model_destroy(model);
        options.weights = "sized";
        options.fine_tune = 1;
        ASSERT_OK(pleat_model_open(context, "mobilenet_v2", &options, &model, &last_error));
        ASSERT_NEAR(model->info.learning_rates[PLEAT_ADAMW], 1e-3, 1e-12);
        assert_int_equal(model->recipe.augment,
                         PLEAT_AUGMENT_FLIP | (large ? PLEAT_AUGMENT_SHIFT : PLEAT_AUGMENT_CROP));
        pleat_model_destroy(model);
    }
}

static void weights_of_another_network_are_refused(void **state)
{
    pleat_model *model;
    pleat_model_destroy(
        write_bare_weights("longer", "", BODY "dense extra outputs=8\ndense fc outputs=4", 4));
    ASSERT_FAILS(open_with(NET, "longer", false, &model), PLEAT_ERROR_DATA,
                 "no place for 'extra.weight' and 1 more");
    ASSERT_OK(open_with(NET, "longer", true, &model));
    ASSERT_CONTAINS(notices, "left out 'extra.weight'");
    pleat_model_destroy(model);
    ASSERT_FAILS(
        open_with(BODY "dense other outputs=8\ndense fc outputs=4", "longer", true, &model),
        PLEAT_ERROR_DATA, "'other.weight' is missing");
    ASSERT_FAILS(
        open_with(BODY "dense extra outputs=9\ndense fc outputs=4", "longer", true, &model),
        PLEAT_ERROR_DATA, "is 8x8, but the network needs 9x8");
    ASSERT_FAILS(open_with(NET, "toys/train-labels-idx1-ubyte", true, &model), PLEAT_ERROR_DATA,
                 "not a safetensors or ONNX file");
}

static int note_backward_work(void *layers, const pleat_progress *progress)
{
    *(int *)layers = 0;
    for (const pleat_layer_time *l = progress->layers; l; l = l->next)
        *(int *)layers +=
            (l->algos[PLEAT_GRAD_INPUT] != NULL) + (l->algos[PLEAT_GRAD_WEIGHT] != NULL);
    return 0;
}

static void frozen_tensors_stay_and_cost_no_backward_pass(void **state)
{
    static const struct {
        const char *pattern;
        int passes;
        bool stem, norm, middle; /* whether they change */
    } cases[] = {{NULL, 3, true, true, true},
                 {"stem, norm", 1, false, false, true},
                 {"layer?", 2, true, true, false},
                 {"!fc", 0, false, false, false},
                 {"*.weight,!layer1.", 3, false, true, true}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *before, *model;
        ASSERT_OK(open_with(NET, NULL, true, &before));
        ASSERT_OK(open_with(NET, NULL, true, &model));
        pleat_train_options options;
        pleat_train_options_init(&options, sizeof options, model);
        int passes;
        options.steps = 2;
        options.freeze = cases[i].pattern;
        options.progress = note_backward_work;
        options.user = &passes;
        ASSERT_OK(pleat_train(context, model, toys, &options, &last_error));
        assert_int_equal(passes, cases[i].passes);
        assert_int_equal(*tensor_of(model, "stem", 0) != *tensor_of(before, "stem", 0),
                         cases[i].stem);
        assert_int_equal(*tensor_of(model, "norm", 2) != *tensor_of(before, "norm", 2),
                         cases[i].norm);
        assert_int_equal(*tensor_of(model, "layer1.0", 0) != *tensor_of(before, "layer1.0", 0),
                         cases[i].middle);
        assert_true(*tensor_of(model, "fc", 1) != 0);
        ASSERT_FAILS(check_freeze("stem,layer2", &model->graph, &last_error), PLEAT_ERROR_ARGUMENT,
                     "'layer2' matches no tensor");
        ASSERT_FAILS(check_freeze("*", &model->graph, &last_error), PLEAT_ERROR_ARGUMENT,
                     "leaves nothing to train");
        pleat_model_destroy(before);
        pleat_model_destroy(model);
    }
}

static void a_network_is_built_a_layer_at_a_time(void **state)
{
    pleat_network *network;
    int64_t shape[3];
    ASSERT_OK(pleat_network_create(1, TOY_SIZE, TOY_SIZE, &network, &last_error));
    ASSERT_OK(pleat_network_add(network, &last_error, "conv filters=%d kernel=2 stride=2", 3));
    const char *first = pleat_network_last(network, NULL);
    ASSERT_FAILS(pleat_network_add(network, &last_error, "maxpool kernel=%d", 99),
                 PLEAT_ERROR_ARGUMENT, "maxpool kernel=99: the window spans");
    for (int i = 0; i < 40; i++)
        ASSERT_OK(pleat_network_add(network, &last_error, "concat from=%s,%s", first,
                                    pleat_network_last(network, NULL)));
    pleat_network_last(network, shape);
    assert_true(shape[0] == 123 && shape[2] == 14);
    ASSERT_OK(pleat_network_add(network, &last_error, "dense outputs=4"));
    pleat_model *model;
    ASSERT_OK(pleat_model_from_network(
        context, network, &(pleat_model_options){.size = sizeof(pleat_model_options), .data = toys},
        &model, &last_error));
    assert_int_equal(model->info.parameters, 15 + 4 * (123 * 14 * 14 + 1));
    pleat_model_destroy(model);
    pleat_network_destroy(network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_models_have_their_namesakes_sizes),
        cmocka_unit_test(tensors_are_known_by_other_libraries_names),
        cmocka_unit_test(built_in_models_fit_their_data),
        cmocka_unit_test(the_head_is_replaced_only_for_other_classes),
        cmocka_unit_test(small_images_are_shifted_and_not_cropped),
        cmocka_unit_test(weights_of_another_network_are_refused),
        cmocka_unit_test(frozen_tensors_stay_and_cost_no_backward_pass),
        cmocka_unit_test(a_network_is_built_a_layer_at_a_time),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
