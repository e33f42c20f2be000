#include "model/timm_config.h"

#include <stdio.h>
#include <sys/stat.h>

#include "formats/json.h"
#include "formats/sibling.h"
#include "formats/text_file.h"
#include "model/model_metadata.h"

#define USUAL_CROP_SHARE 0.875 /* timm's */

static pleat_status unusable(const char *key, const char *wanted, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "'%s' should be %s; correct it, or copy the weights to a folder of their own", key,
                wanted);
}

static bool read_input_size(const json_t *sizes, tensor_shape *input)
{
    json_int_t c = 3, h = 224, w = 224;
    if (sizes && json_unpack((json_t *)sizes, "[III!]", &c, &h, &w) != 0)
        return false;
    *input = image_shape(c, h, w);
    return c > 0 && min64(h, w) > 0 && max64(h, w) <= MAX_DIMENSION;
}

static pleat_status take_steps(const json_t *steps, timm_config *config, pleat_error *error)
{
    const json_t *mean = json_object_get(steps, "mean"),
                 *share = json_object_get(steps, "crop_pct");
    const char *mode = json_string_value(json_object_get(steps, "crop_mode"));
    if (!read_input_size(json_object_get(steps, "input_size"), &config->input))
        return unusable("input_size", "channels, height and width", error);
    /* One number serves every channel. */
    const int64_t count = (int64_t)json_array_size(mean);
    config->input.c = count > 1 ? count : config->input.c;
    if (count == 0 || config->input.c > MAX_TIMM_CHANNELS ||
        !read_channel_values(mean, config->mean, count, false))
        return unusable("mean", "a number for each channel", error);
    if (!read_channel_values(json_object_get(steps, "std"), config->deviation, count, true))
        return unusable("std", "a positive number for each channel", error);
    for (int64_t c = count; c < config->input.c; c++) {
        config->mean[c] = config->mean[0];
        config->deviation[c] = config->deviation[0];
    }
    config->crop_share =
        !share || json_is_null(share) ? USUAL_CROP_SHARE : json_number_value(share);
    if (config->crop_share < 0.5 || config->crop_share > 2)
        return unusable("crop_pct", "from 0.5 to 2", error);
    if (mode && strcmp(mode, "center") != 0)
        return unusable("crop_mode", "center, which is the only one that pleat has", error);
    if (!read_interpolation(steps, &config->bicubic))
        return unusable("interpolation", "bilinear or bicubic", error);
    config->bicubic |= !json_object_get(steps, "interpolation"); /* timm's default */
    return PLEAT_OK;
}

/* Older files have the steps at the top level. */
static pleat_status parse_timms(slice text, timm_config *config, pleat_error *error)
{
    json_t *root;
    TRY(json_parse(text, "its JSON", &root, error));
    const json_t *nested = json_object_get(root, "pretrained_cfg"), *steps = nested ? nested : root;
    const char *architecture = json_string_value(json_object_get(root, "architecture"));
    snprintf(config->architecture, sizeof config->architecture, "%s",
             architecture ? architecture : "");
    const pleat_status status =
        json_object_get(steps, "mean") ? take_steps(steps, config, error) : PLEAT_OK;
    json_decref(root);
    return status;
}

/* A processor of Transformers with a crop_pct scales and crops as timm does, but only for sizes
 * under 384. Others are passed over. */
static pleat_status parse_processor(slice text, timm_config *config, pleat_error *error)
{
    enum { PILLOW_BICUBIC = 3, LEAST_UNCROPPED = 384 };
    json_t *root, *size, *mean, *deviation, *share;
    json_int_t resample = 0;
    int normalizes = true;
    TRY(json_parse(text, "its JSON", &root, error));
    pleat_status status = PLEAT_OK;
    if (json_unpack(root, "{s:o, s:o, s:o, s:o, s?I, s?b}", "size", &size, "image_mean", &mean,
                    "image_std", &deviation, "crop_pct", &share, "resample", &resample,
                    "do_normalize", &normalizes) == 0) {
        const json_int_t side = json_integer_value(
            json_is_object(size) ? json_object_get(size, "shortest_edge") : size);
        json_t *steps =
            json_pack("{s:[III], s:O, s:O, s:O, s:s}", "input_size", (json_int_t)3, side, side,
                      "mean", mean, "std", deviation, "crop_pct", share, "interpolation",
                      resample == PILLOW_BICUBIC ? "bicubic" : "bilinear");
        if (normalizes && side > 0 && side < LEAST_UNCROPPED)
            status =
                steps ? take_steps(steps, config, error) : FAIL_MEMORY(error, KIB, "its steps");
        json_decref(steps);
    }
    json_decref(root);
    return status;
}

static pleat_status parse_known(slice text, timm_config *config, pleat_error *error)
{
    const char *chars = text.start;
    const bool crops = strstr(chars, "\"crop_pct\"");
    if (strstr(chars, "\"pretrained_cfg\"") || (crops && strstr(chars, "\"architecture\"")))
        return parse_timms(text, config, error);
    return crops && strstr(chars, "\"image_mean\"") ? parse_processor(text, config, error)
                                                    : PLEAT_OK;
}

static pleat_status read_sibling(const char *weights_path, const char *name, timm_config *config,
                                 pleat_error *error)
{
    *config = (timm_config){.path = path_join(folder_with_sibling(weights_path, name).chars, name)};
    const char *path = config->path.chars;
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size > MAX_CLASS_LIST_BYTES)
        return PLEAT_OK;
    if (file.st_size == 0)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s is empty, but should say how to prepare images; fetch it again, or remove it",
            path);
    reader in;
    text_buffer text = {0};
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK && reader_is_text(&in))
        status = reader_text(&in, MAX_CLASS_LIST_BYTES, &text, error);
    reader_close(&in);
    if (status == PLEAT_OK && text.chars) {
        status = parse_known((slice){text.chars, (int64_t)text.length}, config, error);
        if (status != PLEAT_OK)
            error_prefix(error, "%s", path);
    }
    free(text.chars);
    return status;
}

pleat_status timm_config_read(const char *weights_path, timm_config *config, pleat_error *error)
{
    TRY(read_sibling(weights_path, "config.json", config, error));
    return config->input.c > 0
               ? PLEAT_OK
               : read_sibling(weights_path, "preprocessor_config.json", config, error);
}
