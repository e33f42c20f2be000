#include "model/architectures.h"

#include <stdio.h>

#include "model/architecture_writer.h"

/* LeCun et al., 1998, without the last hidden layer. Smaller images are padded to 32x32. */
static void describe_lenet(tensor_shape input, const char *squash, const char *pool,
                           text_buffer *text)
{
    const int64_t rows = max64(32 - input.h, 0), cols = max64(32 - input.w, 0);
    const int64_t pad[] = {rows / 2, cols / 2, rows - rows / 2, cols - cols / 2};
    text_append(text, "conv conv1 filters=6 kernel=5 pad=%s\n", format_sizes(pad, 4).chars);
    text_append(text, "%s\n%s kernel=2\n", squash, pool);
    text_append(text, "conv conv2 filters=16 kernel=5\n%s\n%s kernel=2\n", squash, pool);
    text_append(text, "conv conv3 filters=120 kernel=5\n%s\n", squash);
    text_append(text, "dense fc outputs=classes\n");
}

void describe_lenet5(tensor_shape input, text_buffer *text)
{
    describe_lenet(input, "relu", "maxpool", text);
}

void describe_lenet5_tanh(tensor_shape input, text_buffer *text)
{
    describe_lenet(input, "tanh", "avgpool", text);
}

/* Krizhevsky, 2014. */
void describe_alexnet(tensor_shape input, text_buffer *text)
{
    text_append(text, "conv features.0 filters=64 kernel=11 stride=4 pad=2\nrelu\n"
                      "maxpool kernel=3 stride=2\n"
                      "conv features.3 filters=192 kernel=5 pad=2\nrelu\n"
                      "maxpool kernel=3 stride=2\n"
                      "conv features.6 filters=384 kernel=3 pad=1\nrelu\n"
                      "conv features.8 filters=256 kernel=3 pad=1\nrelu\n"
                      "conv features.10 filters=256 kernel=3 pad=1\nrelu\n"
                      "maxpool kernel=3 stride=2\n"
                      "adaptive_avgpool size=6\n"
                      "dropout\ndense classifier.1 outputs=4096\nrelu\n"
                      "dropout\ndense classifier.4 outputs=4096\nrelu\n"
                      "dense classifier.6 outputs=classes\n");
}

/* Simonyan and Zisserman, 2015. */
void describe_vgg16(tensor_shape input, text_buffer *text)
{
    static const int filters[] = {64, 128, 256, 512, 512}, depths[] = {2, 2, 3, 3, 3};
    for (int stage = 0, index = 0; stage < COUNT_OF(filters); stage++, index++) {
        for (int i = 0; i < depths[stage]; i++, index += 2)
            text_append(text, "conv features.%d filters=%d kernel=3 pad=1\nrelu\n", index,
                        filters[stage]);
        text_append(text, "maxpool kernel=2\n");
    }
    text_append(text, "adaptive_avgpool size=7\n"
                      "dense classifier.0 outputs=4096\nrelu\ndropout\n"
                      "dense classifier.3 outputs=4096\nrelu\ndropout\n"
                      "dense classifier.6 outputs=classes\n");
}

/* He et al., 2016, with the stride of a bottleneck in its 3x3 layer. */
static void residual_block(architecture_writer *w, int width, int stride, bool bottleneck)
{
    architecture_writer shortcut = *w;
    if (bottleneck) {
        conv_and_norm(w, "conv1", "bn1", (conv_sizes){width, 1, 1, 1}, "relu");
        conv_and_norm(w, "conv2", "bn2", (conv_sizes){width, 3, stride, 1}, "relu");
        conv_and_norm(w, "conv3", "bn3", (conv_sizes){4 * width, 1, 1, 1}, NULL);
    } else {
        conv_and_norm(w, "conv1", "bn1", (conv_sizes){width, 3, stride, 1}, "relu");
        conv_and_norm(w, "conv2", "bn2", (conv_sizes){width, 3, 1, 1}, NULL);
    }
    if (stride > 1 || shortcut.channels != w->channels)
        conv_and_norm(&shortcut, "downsample.0", "downsample.1",
                      (conv_sizes){w->channels, 1, stride, 1}, NULL);
    add_shortcut(w, &shortcut, "relu");
}

/* `depths` has the blocks of each stage, then 0. */
static void residual_stages(architecture_writer *w, const int *depths, bool bottleneck)
{
    const int width = w->channels;
    for (int stage = 0; depths[stage]; stage++) {
        for (int i = 0; i < depths[stage]; i++) {
            snprintf(w->block, sizeof w->block, "layer%d.%d.", stage + 1, i);
            residual_block(w, width << stage, stage > 0 && i == 0 ? 2 : 1, bottleneck);
        }
    }
    text_append(w->text, "global_avgpool avgpool\ndense fc outputs=classes\n");
}

static void describe_resnet(const int *depths, bool bottleneck, text_buffer *text)
{
    architecture_writer w = {.text = text, .last = "input"};
    conv_and_norm(&w, "conv1", "bn1", (conv_sizes){64, 7, 2, 1}, "relu");
    append_layer(&w, "maxpool", "maxpool kernel=3 stride=2 pad=1");
    residual_stages(&w, depths, bottleneck);
}

void describe_resnet18(tensor_shape input, text_buffer *text)
{
    describe_resnet((const int[]){2, 2, 2, 2, 0}, false, text);
}

void describe_resnet50(tensor_shape input, text_buffer *text)
{
    describe_resnet((const int[]){3, 4, 6, 3, 0}, true, text);
}

void describe_resnet20(tensor_shape input, text_buffer *text)
{
    architecture_writer w = {.text = text, .last = "input"};
    conv_and_norm(&w, "conv1", "bn1", (conv_sizes){16, 3, 1, 1}, "relu");
    residual_stages(&w, (const int[]){3, 3, 3, 0}, false);
}

static void inverted_block(architecture_writer *w, int expansion, int filters, int stride)
{
    const architecture_writer shortcut = *w;
    const int hidden = expansion * w->channels;
    const conv_sizes depthwise = {hidden, 3, stride, hidden}, projection = {filters, 1, 1, 1};
    if (expansion > 1) {
        conv_and_norm(w, "conv.0.0", "conv.0.1", (conv_sizes){hidden, 1, 1, 1}, "relu6");
        conv_and_norm(w, "conv.1.0", "conv.1.1", depthwise, "relu6");
        conv_and_norm(w, "conv.2", "conv.3", projection, NULL);
    } else {
        conv_and_norm(w, "conv.0.0", "conv.0.1", depthwise, "relu6");
        conv_and_norm(w, "conv.1", "conv.2", projection, NULL);
    }
    if (stride == 1 && filters == shortcut.channels)
        add_shortcut(w, &shortcut, NULL);
}

/* Sandler et al., 2018. */
void describe_mobilenet_v2(tensor_shape input, text_buffer *text)
{
    static const struct {
        int expansion, filters, depth, stride;
    } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    architecture_writer w = {.text = text, .last = "input"};
    conv_and_norm(&w, "features.0.0", "features.0.1", (conv_sizes){32, 3, 2, 1}, "relu6");
    for (int stage = 0, index = 1; stage < COUNT_OF(stages); stage++) {
        for (int i = 0; i < stages[stage].depth; i++) {
            snprintf(w.block, sizeof w.block, "features.%d.", index++);
            inverted_block(&w, stages[stage].expansion, stages[stage].filters,
                           i == 0 ? stages[stage].stride : 1);
        }
    }
    w.block[0] = '\0';
    conv_and_norm(&w, "features.18.0", "features.18.1", (conv_sizes){1280, 1, 1, 1}, "relu6");
    text_append(text, "global_avgpool\ndropout rate=0.2\ndense classifier.1 outputs=classes\n");
}
