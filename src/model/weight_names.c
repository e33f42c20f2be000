#include "model/weight_names.h"

#include <stdio.h>
#include <string.h>

static const char *renamed(const char *name, const char *const (*pairs)[2])
{
    while ((*pairs)[0] && strcmp(name, (*pairs)[0]) != 0)
        pairs++;
    return (*pairs)[1];
}

/* What timm calls a layer of VGG or MobileNetV2; empty if nothing else. Its ResNets have
 * torchvision's names. */
static tensor_name timm_name(const char *layer)
{
    static const char *const ends[][2] = {{"classifier.0", "pre_logits.fc1"},
                                          {"classifier.3", "pre_logits.fc2"},
                                          {"classifier.6", "head.fc"},
                                          {"features.0.0", "conv_stem"},
                                          {"features.0.1", "bn1"},
                                          {"features.18.0", "conv_head"},
                                          {"features.18.1", "bn2"},
                                          {"classifier.1", "classifier"},
                                          {0}};
    static const char *const first_block[][2] = {{"conv.0.0", "conv_dw"},
                                                 {"conv.0.1", "bn1"},
                                                 {"conv.1", "conv_pw"},
                                                 {"conv.2", "bn2"},
                                                 {0}};
    static const char *const later_blocks[][2] = {{"conv.0.0", "conv_pw"},
                                                  {"conv.0.1", "bn1"},
                                                  {"conv.1.0", "conv_dw"},
                                                  {"conv.1.1", "bn2"},
                                                  {"conv.2", "conv_pwl"},
                                                  {"conv.3", "bn3"},
                                                  {0}};
    static const int stage_starts[] = {1, 2, 4, 7, 11, 14, 17, 18};
    tensor_name name = {""};
    slice rest = slice_of(layer);
    int64_t block;
    if (renamed(layer, ends)) {
        snprintf(name.chars, sizeof name.chars, "%s", renamed(layer, ends));
    } else if (slice_equals(slice_cut(&rest, "."), "features") &&
               slice_to_sizes(slice_cut(&rest, "."), &block, 1) && rest.start) {
        const char *part = renamed(rest.start, block == 1 ? first_block : later_blocks);
        for (int stage = 0; part && stage + 1 < COUNT_OF(stage_starts); stage++)
            if (block >= stage_starts[stage] && block < stage_starts[stage + 1])
                snprintf(name.chars, sizeof name.chars, "blocks.%d.%d.%s", stage,
                         (int)block - stage_starts[stage], part);
    }
    return name;
}

/* What Hugging Face's Transformers calls a layer of a ResNet; empty if it is none. */
static tensor_name transformers_name(const char *layer)
{
    static const char *const ends[][2] = {{"conv1", "resnet.embedder.embedder.convolution"},
                                          {"bn1", "resnet.embedder.embedder.normalization"},
                                          {"fc", "classifier.1"},
                                          {0}};
    static const char *const parts[][2] = {{"conv1", "layer.0.convolution"},
                                           {"bn1", "layer.0.normalization"},
                                           {"conv2", "layer.1.convolution"},
                                           {"bn2", "layer.1.normalization"},
                                           {"conv3", "layer.2.convolution"},
                                           {"bn3", "layer.2.normalization"},
                                           {"downsample.0", "shortcut.convolution"},
                                           {"downsample.1", "shortcut.normalization"},
                                           {0}};
    static const char *const stages[] = {"layer1", "layer2", "layer3", "layer4"};
    tensor_name name = {""};
    slice rest = slice_of(layer);
    const slice stage = slice_cut(&rest, "."), block = slice_cut(&rest, ".");
    if (renamed(layer, ends))
        snprintf(name.chars, sizeof name.chars, "%s", renamed(layer, ends));
    for (int i = 0; i < COUNT_OF(stages) && rest.start && renamed(rest.start, parts); i++)
        if (slice_equals(stage, stages[i]))
            snprintf(name.chars, sizeof name.chars, "resnet.encoder.stages.%d.layers.%.*s.%s", i,
                     (int)min64(block.length, 9), block.start, renamed(rest.start, parts));
    return name;
}

tensor_name weight_name(const node *n, int index, int naming)
{
    enum { OWN, TIMM, TRANSFORMERS, BARE };
    if (naming == OWN)
        return parameter_name(n, index);
    tensor_name name = {""};
    /* A lone tensor may be no layer's in PyTorch, as ConvNeXt's gamma is. */
    if (naming == BARE && n->param_count == 1)
        snprintf(name.chars, sizeof name.chars, "%s", n->name);
    else if (naming != BARE)
        name = (naming == TIMM ? timm_name : transformers_name)(n->name);
    const size_t length = strlen(name.chars);
    if (length > 0 && naming != BARE)
        snprintf(name.chars + length, sizeof name.chars - length, ".%s", n->params[index].suffix);
    return name;
}
