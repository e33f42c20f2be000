/* The built-in networks that have timm's layers and tensor names. */
#include <stdio.h>

#include "model/architecture_writer.h"
#include "model/architectures.h"

typedef struct {
    int stage, kernel, stride, hidden, filters;
    int squeezed; /* channels inside its squeeze-and-excite; 0 for none */
    const char *activation;
} mobile_block;

/* The activations inside a squeeze-and-excite, and at its end. */
typedef struct {
    const char *inner, *gate;
} excitation;

static void squeeze_and_excite(architecture_writer *w, int squeezed, excitation e)
{
    architecture_writer gate = *w;
    append_layer(&gate, "se.pool", "global_avgpool");
    append_layer(&gate, "se.conv_reduce", "conv filters=%d kernel=1", squeezed);
    append_layer(&gate, "se.act", "%s", e.inner);
    append_layer(&gate, "se.conv_expand", "conv filters=%d kernel=1", w->channels);
    append_layer(&gate, "se.gate", "%s", e.gate);
    text_append(w->text, "mul %sse from=%s,%s\n", w->block, w->last, gate.last);
    snprintf(w->last, sizeof w->last, "%sse", w->block);
}

static void write_mobile_block(architecture_writer *w, int index, mobile_block b, excitation e)
{
    snprintf(w->block, sizeof w->block, "blocks.%d.%d.", b.stage, index);
    const architecture_writer shortcut = *w;
    const bool widens = b.hidden != w->channels;
    if (widens)
        conv_and_norm(w, "conv_pw", "bn1", (conv_sizes){b.hidden, 1, 1, 1}, b.activation);
    conv_and_norm(w, "conv_dw", widens ? "bn2" : "bn1",
                  (conv_sizes){b.hidden, b.kernel, b.stride, b.hidden}, b.activation);
    if (b.squeezed)
        squeeze_and_excite(w, b.squeezed, e);
    conv_and_norm(w, widens ? "conv_pwl" : "conv_pw", widens ? "bn3" : "bn2",
                  (conv_sizes){b.filters, 1, 1, 1}, NULL);
    if (b.stride == 1 && b.filters == shortcut.channels)
        add_shortcut(w, &shortcut, NULL);
    w->block[0] = '\0';
}

/* Tan and Le, 2019. */
void describe_efficientnet_b0(tensor_shape input, text_buffer *text)
{
    static const struct {
        int depth, kernel, stride, expansion, filters;
    } stages[] = {{1, 3, 1, 1, 16},  {2, 3, 2, 6, 24},  {2, 5, 2, 6, 40}, {3, 3, 2, 6, 80},
                  {3, 5, 1, 6, 112}, {4, 5, 2, 6, 192}, {1, 3, 1, 6, 320}};
    architecture_writer w = {.text = text, .last = "input"};
    conv_and_norm(&w, "conv_stem", "bn1", (conv_sizes){32, 3, 2, 1}, "silu");
    for (int s = 0; s < COUNT_OF(stages); s++)
        for (int i = 0; i < stages[s].depth; i++)
            write_mobile_block(&w, i,
                               (mobile_block){s, stages[s].kernel, i == 0 ? stages[s].stride : 1,
                                              stages[s].expansion * w.channels, stages[s].filters,
                                              w.channels / 4, "silu"},
                               (excitation){"silu", "sigmoid"});
    conv_and_norm(&w, "conv_head", "bn2", (conv_sizes){1280, 1, 1, 1}, "silu");
    text_append(text, "global_avgpool global_pool\ndense classifier outputs=classes\n");
}

/* Howard et al., 2019. */
void describe_mobilenet_v3_large(tensor_shape input, text_buffer *text)
{
    static const char relu[] = "relu", swish[] = "hard_swish";
    static const mobile_block blocks[] = {
        {0, 3, 1, 16, 16, 0, relu},      {1, 3, 2, 64, 24, 0, relu},
        {1, 3, 1, 72, 24, 0, relu},      {2, 5, 2, 72, 40, 24, relu},
        {2, 5, 1, 120, 40, 32, relu},    {2, 5, 1, 120, 40, 32, relu},
        {3, 3, 2, 240, 80, 0, swish},    {3, 3, 1, 200, 80, 0, swish},
        {3, 3, 1, 184, 80, 0, swish},    {3, 3, 1, 184, 80, 0, swish},
        {4, 3, 1, 480, 112, 120, swish}, {4, 3, 1, 672, 112, 168, swish},
        {5, 5, 2, 672, 160, 168, swish}, {5, 5, 1, 960, 160, 240, swish},
        {5, 5, 1, 960, 160, 240, swish}};
    architecture_writer w = {.text = text, .last = "input"};
    conv_and_norm(&w, "conv_stem", "bn1", (conv_sizes){16, 3, 2, 1}, swish);
    for (int i = 0, first = 0; i < COUNT_OF(blocks); i++) {
        first = blocks[i].stage == blocks[first].stage ? first : i;
        write_mobile_block(&w, i - first, blocks[i], (excitation){relu, "hard_sigmoid"});
    }
    conv_and_norm(&w, "blocks.6.0.conv", "blocks.6.0.bn1", (conv_sizes){960, 1, 1, 1}, swish);
    text_append(text,
                "global_avgpool global_pool\nconv conv_head filters=1280 kernel=1\n%s act2\n"
                "dense classifier outputs=classes\n",
                swish);
}

#define LAYER_NORM "layernorm eps=1e-6"

static void convnext_block(architecture_writer *w, int width)
{
    const architecture_writer shortcut = *w;
    append_layer(w, "conv_dw", "conv filters=%d kernel=7 pad=3 groups=%d", width, width);
    append_layer(w, "norm", LAYER_NORM);
    append_layer(w, "mlp.fc1", "conv filters=%d kernel=1", 4 * width);
    append_layer(w, "mlp.act", "gelu");
    append_layer(w, "mlp.fc2", "conv filters=%d kernel=1", width);
    append_layer(w, "gamma", "scale start=1e-6");
    add_shortcut(w, &shortcut, NULL);
}

/* Liu et al., 2022, at the widths and depths of timm's smallest. */
void describe_convnext_atto(tensor_shape input, text_buffer *text)
{
    static const int depths[] = {2, 2, 6, 2};
    architecture_writer w = {.text = text, .last = "input"};
    append_layer(&w, "stem.0", "conv filters=40 kernel=4 stride=4");
    append_layer(&w, "stem.1", LAYER_NORM);
    for (int stage = 0; stage < COUNT_OF(depths); stage++) {
        snprintf(w.block, sizeof w.block, "stages.%d.", stage);
        if (stage > 0) {
            append_layer(&w, "downsample.0", LAYER_NORM);
            append_layer(&w, "downsample.1", "conv filters=%d kernel=2 stride=2", 40 << stage);
        }
        for (int i = 0; i < depths[stage]; i++) {
            snprintf(w.block, sizeof w.block, "stages.%d.blocks.%d.", stage, i);
            convnext_block(&w, 40 << stage);
        }
    }
    snprintf(w.block, sizeof w.block, "head.");
    append_layer(&w, "global_pool", "global_avgpool");
    append_layer(&w, "norm", LAYER_NORM);
    append_layer(&w, "fc", "dense outputs=classes");
}
