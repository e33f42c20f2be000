#include "model/unet.h"

#include <inttypes.h>
#include <stdio.h>

#include "model/architecture_writer.h"

static sizes_text format_axes(const unet_plan *plan, const int64_t *sizes)
{
    const int is_flat = plan->patch.d == 1;
    return format_sizes(sizes + is_flat, SPATIAL_AXES - is_flat);
}

/* Without norms a result depends only on nearby pixels, and keeps the brightness of its input. */
static void add_convolutions(architecture_writer *w, const unet_plan *plan, const unet_level *level,
                             const int64_t *stride)
{
    const bool has_norms = !plan->request.gives_image;
    const int64_t *k = level->kernel, pad[] = {k[0] / 2, k[1] / 2, k[2] / 2};
    for (int i = 0; i < 2; i++) {
        append_layer(w, i ? "conv2" : "conv1",
                     "conv filters=%" PRId64 " kernel=%s stride=%s pad=%s bias=%s", level->channels,
                     format_axes(plan, k).chars, i ? "1" : format_axes(plan, stride).chars,
                     format_axes(plan, pad).chars, has_norms ? "no" : "yes");
        if (has_norms)
            append_layer(w, i ? "norm2" : "norm1", "instancenorm");
        append_layer(w, i ? "act2" : "act1", has_norms ? "leaky_relu" : "relu");
    }
}

/* An image is the input, enlarged if need be, plus what the network adds. */
static void add_head(architecture_writer *w, const unet_plan *plan)
{
    const unet_request *r = &plan->request;
    const int64_t block = r->upscale[AXIS_D] * r->upscale[AXIS_H] * r->upscale[AXIS_W];
    const sizes_text scale = format_axes(plan, r->upscale);
    w->block[0] = '\0';
    append_layer(w, "head", "conv filters=%" PRId64 " kernel=1", r->outputs * block);
    if (block > 1)
        append_layer(w, "spread", "depth_to_space block=%s", scale.chars);
    if (!r->gives_image || r->outputs != plan->patch.c)
        return;
    architecture_writer input = {.text = w->text, .last = "input"};
    if (block > 1)
        append_layer(&input, "enlarged", "resize scale=%s mode=%s", scale.chars,
                     plan->patch.d == 1 ? "cubic" : "linear");
    add_shortcut(w, &input, NULL);
}

void describe_unet(const unet_plan *plan, text_buffer *text)
{
    architecture_writer w = {.text = text, .last = "input"};
    text_append(text, "input %s\n", format_shape(plan->patch).chars);
    for (int i = 0; i < plan->levels; i++) {
        snprintf(w.block, sizeof w.block, "encoder.%d.", i);
        add_convolutions(&w, plan, &plan->level[i], plan->level[i].stride);
    }
    for (int i = plan->levels - 2; i >= 0; i--) {
        const sizes_text stride = format_axes(plan, plan->level[i + 1].stride);
        snprintf(w.block, sizeof w.block, "decoder.%d.", i);
        append_layer(&w, "up", "conv_transpose filters=%" PRId64 " kernel=%s stride=%s",
                     plan->level[i].channels, stride.chars, stride.chars);
        text_append(text, "concat %sjoin from=%s,encoder.%d.act2\n", w.block, w.last, i);
        snprintf(w.last, sizeof w.last, "%sjoin", w.block);
        add_convolutions(&w, plan, &plan->level[i], plan->level[0].stride);
    }
    add_head(&w, plan);
}

void summarize_unet(const unet_plan *plan, text_buffer *text)
{
    text_append(text, "%d-D, patches of %s, %d level%s of ", plan->patch.d == 1 ? 2 : 3,
                format_axes(plan, plan->patch.size).chars, plan->levels,
                plan->levels == 1 ? "" : "s");
    for (int i = 0; i < plan->levels; i++)
        text_append(text, "%s%" PRId64, i ? ", " : "", plan->level[i].channels);
    text_append(text, " channels");
    for (int i = 1; i < plan->levels; i++)
        text_append(text, "%s%s", i > 1 ? ", " : ", strides of ",
                    format_axes(plan, plan->level[i].stride).chars);
}
