#include "parsers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"
#include "conv/tune_cache.h"
#include "data/cases/dataset_json.h"
#include "data/layouts/arrays.h"
#include "data/layouts/cifar.h"
#include "data/layouts/csv_table.h"
#include "data/layouts/locate.h"
#include "data/regrid.h"
#include "filter/bank.h"
#include "formats/array.h"
#include "formats/codec.h"
#include "formats/image.h"
#include "formats/stack.h"
#include "formats/text_file.h"
#include "model/model_file.h"
#include "model/onnx/onnx.h"
#include "tensor/problem.h"

#define CHECK(rule) ((rule) ? (void)0 : broken(#rule, __LINE__))

static _Noreturn void broken(const char *rule, int line)
{
    fprintf(stderr, "%s:%d: broken rule: %s\n", __FILE__, line, rule);
    abort();
}

static pleat_context silent = {.lock = PTHREAD_MUTEX_INITIALIZER, .cache_dir = "."};
static pleat_error error;

/* Every refusal has a message, on one line. */
static bool succeeded(pleat_status status)
{
    CHECK(status == PLEAT_OK ||
          (error.status == status && error.message[0] && !strpbrk(error.message, "\r\n\x1b")));
    error = (pleat_error){0};
    return status == PLEAT_OK;
}

static const char *as_file(const char *path, const void *bytes, size_t size)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && write(fd, bytes, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    close(fd);
    return path;
}

/* Hashing reads every pixel and label, so that the sanitizer sees a shape that is too large. */
static bool finish_dataset(pleat_status status, pleat_dataset *data)
{
    if (succeeded(status)) {
        CHECK(data->images.count > 0 && shape_values(data->images.shape) > 0);
        dataset_identify(data, 0);
        for (int64_t i = 0; data->labels && i < data->images.count; i++)
            CHECK(data->labels[i] >= 0 && data->labels[i] < data->classes.count);
        for (int64_t i = 0; i < data->classes.count; i++)
            CHECK(data->classes.items[i][0] && is_utf8(data->classes.items[i]));
    }
    dataset_clear(data);
    return status == PLEAT_OK;
}

/* As images, as the labels of three images, and as the images of three labels. */
static bool accepts_array(const char *path)
{
    static const char images[16 + 12] = "\0\0\x08\3\0\0\0\3\0\0\0\2\0\0\0\2",
                                  labels[] = "\0\0\x08\1\0\0\0\3abc";
    as_file("images", images, sizeof images);
    as_file("labels", labels, sizeof labels - 1);
    const char *const pairs[][2] = {{path, NULL}, {"images", path}, {path, "labels"}};
    bool accepted = false;
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        pleat_dataset data = {0};
        pleat_status status = load_array_images(&silent, NULL, pairs[i][0], &data, &error);
        if (status == PLEAT_OK && pairs[i][1])
            status = load_array_labels(NULL, pairs[i][1], &data, &error);
        accepted |= finish_dataset(status, &data);
    }
    return accepted;
}

static bool accepts_bank(const char *path)
{
    pleat_filter_bank *bank;
    const bool accepted = succeeded(bank_open(path, &bank, &error));
    free(bank);
    return accepted;
}

/* One function reads both kinds of array; each fuzzer keeps away from the other's. */
static bool accepts_idx(const uint8_t *bytes, size_t size)
{
    return (size == 0 || bytes[0] != 0x93) && accepts_array(as_file("input", bytes, size));
}

static bool accepts_npy(const uint8_t *bytes, size_t size)
{
    if (size == 0 || bytes[0] != 0x93)
        return false;
    const bool as_bank = accepts_bank(as_file("input", bytes, size));
    return accepts_array("input") || as_bank;
}

static bool accepts_csv(const uint8_t *bytes, size_t size)
{
    as_file("input", bytes, size);
    bool accepted = false;
    for (int wants_labels = 0; wants_labels < 2; wants_labels++) {
        pleat_dataset data = {.options.channel_order = PLEAT_CHANNELS_LAST};
        accepted |= finish_dataset(
            load_csv(&silent, "input", STORED_TRAIN, wants_labels, &data, &error), &data);
    }
    return accepted;
}

/* Up to three files, split at this mark: a batch, the list of classes, and a second batch. */
#define NEXT_FILE "\n--\n"

static slice cut_file(slice *rest)
{
    const int64_t mark = sizeof NEXT_FILE - 1;
    slice file = *rest;
    *rest = (slice){0};
    for (int64_t i = 0; i + mark <= file.length && !rest->start; i++) {
        if (file.start[i] == '\n' && memcmp(file.start + i, NEXT_FILE, (size_t)mark) == 0) {
            *rest = (slice){file.start + i + mark, file.length - i - mark};
            file.length = i;
        }
    }
    return file;
}

static bool accepts_cifar(const uint8_t *bytes, size_t size)
{
    static const char *const lists[] = {"batches.meta.txt", "fine_label_names.txt"};
    char *paths[] = {"first", "second"};
    slice rest = {(const char *)bytes, (int64_t)size};
    const slice first = cut_file(&rest), names = cut_file(&rest);
    as_file(paths[0], first.start, (size_t)first.length);
    for (int i = 0; i < COUNT_OF(lists); i++) {
        unlink(lists[i]);
        if (names.length > 0)
            as_file(lists[i], names.start, (size_t)names.length);
    }
    if (rest.start)
        as_file(paths[1], rest.start, (size_t)rest.length);
    pleat_dataset data = {0};
    const name_list batches = {.items = paths, .count = rest.start ? 2 : 1};
    return finish_dataset(load_cifar(&batches, &data, &error), &data);
}

/* What pleat would save of a graph must open again, as the same graph. */
static void check_graph(const graph *g)
{
    text_buffer text = {0}, again = {0};
    graph copy;
    description_format(g, &text);
    CHECK(succeeded(description_parse(slice_of(text.chars), &(data_outline){0}, &copy, &error)));
    description_format(&copy, &again);
    CHECK(strcmp(text.chars, again.chars) == 0 && copy.arena_floats == g->arena_floats);
    CHECK(same_shape(graph_output(&copy), graph_output(g)));
    graph_free(&copy);
    free(text.chars);
    free(again.chars);
}

static bool finish_model(bool accepted, pleat_model *model)
{
    if (model)
        check_graph(&model->graph);
    model_destroy(model);
    return accepted;
}

static bool accepts_safetensors(const uint8_t *bytes, size_t size)
{
    reader in;
    safetensors file = {0};
    pleat_model *model = NULL;
    bool accepted = succeeded(reader_open(as_file("input", bytes, size), &in, &error)) &&
                    succeeded(safetensors_read_header(&in, &file, &error)) &&
                    succeeded(model_file_describe(&file, &model, &error));
    /* A third of the tensors whole, a third in part as a rank takes them, and a third skipped. */
    for (int64_t i = 0; accepted && i < file.count; i++) {
        stored_tensor *t = &file.tensors[i];
        t->part = (range){i % 3 == 1 ? t->count / 2 : 0, t->count};
        t->values = i % 3 < 2 && t->count <= MIB ? floats_alloc(range_size(t->part)) : NULL;
    }
    accepted = accepted && succeeded(safetensors_read_values(&in, &file, &error));
    for (int64_t i = 0; i < file.count; i++)
        free(file.tensors[i].values);
    safetensors_free(&file);
    reader_close(&in);
    return finish_model(accepted, model);
}

static bool accepts_onnx(const uint8_t *bytes, size_t size)
{
    static const char weights[256];
    as_file("side", weights, sizeof weights);
    reader in;
    pleat_model *model = NULL;
    const bool accepted =
        succeeded(reader_open(as_file("input", bytes, size), &in, &error)) &&
        succeeded(
            onnx_read(&silent, &in, (known_sizes){.image = image_shape(3, 8, 8)}, &model, &error));
    reader_close(&in);
    return finish_model(accepted, model);
}

static bool accepts_description(const uint8_t *bytes, size_t size)
{
    const data_outline data = {image_shape(3, 32, 32), 10};
    reader in;
    text_buffer text = {0};
    graph g = {0};
    const bool accepted = succeeded(reader_open(as_file("input", bytes, size), &in, &error)) &&
                          succeeded(reader_text(&in, MAX_DESCRIPTION_BYTES, &text, &error)) &&
                          succeeded(description_parse(slice_of(text.chars), &data, &g, &error));
    if (accepted)
        check_graph(&g);
    graph_free(&g);
    free(text.chars);
    reader_close(&in);
    return accepted;
}

static bool read_problem(const char *text, pleat_conv_problem *problem, conv_geometry *g)
{
    return succeeded(problem_parse(text, problem, &error)) &&
           succeeded(geometry_from_problem(problem, g, &error));
}

static bool accepts_problem(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size);
    pleat_conv_problem problem;
    conv_geometry g, again;
    const bool accepted = read_problem(text, &problem, &g);
    if (accepted)
        CHECK(read_problem(geometry_format_as(&g, problem.transposed).chars, &problem, &again) &&
              !memcmp(&g, &again, sizeof g));
    free(text);
    return accepted;
}

static bool accepts_tuning(const uint8_t *bytes, size_t size)
{
    static const tune_key key = {"key"};
    char path[32], name[sizeof((conv_variant *)0)->name];
    snprintf(path, sizeof path, "%016" PRIx64,
             hash_bytes(HASH_START, key.chars, strlen(key.chars)));
    as_file(path, bytes, size);
    silent.tune_seconds = 0.1;
    const bool accepted = tune_cache_find(&silent, &key, name, sizeof name);
    CHECK(!accepted || memchr(name, '\0', sizeof name));
    return accepted;
}

static bool accepts_kernel(const uint8_t *bytes, size_t size)
{
    return accepts_bank(as_file("input", bytes, size));
}

static bool accepts_exif(const uint8_t *bytes, size_t size)
{
    const int orientation = exif_orientation(bytes, (int64_t)size);
    CHECK(orientation >= 1 && orientation <= 8);
    return orientation > 1;
}

/* The formats of which pleat parses a part itself. Decoding must give the header's shape. */
static bool accepts_picture(const uint8_t *bytes, size_t size)
{
    const content_kind kind = signature_of(bytes, (int64_t)size).kind;
    if (kind != CONTENT_BMP && kind != CONTENT_GIF && kind != CONTENT_WEBP)
        return false;
    as_file("input", bytes, size);
    bool accepted = false;
    for (int is_mask = 0; is_mask < 2; is_mask++) {
        decoded_image header, image = {0};
        accepted = succeeded(image_read("input", true, is_mask, &header, NULL, &error)) &&
                   shape_values(header.shape) <= MIB &&
                   succeeded(image_read("input", false, is_mask, &image, NULL, &error));
        if (accepted) {
            CHECK(same_shape(image.shape, header.shape));
            CHECK(hash_bytes(HASH_START, image.pixels, (size_t)shape_values(image.shape)) != 0);
        }
        free(header.pixels);
        free(image.pixels);
    }
    return accepted;
}

/* As the description of a TIFF with six pages of 2x3, which its result must be able to carry. */
static bool accepts_stack(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size);
    stack_description stack;
    const bool fits =
        succeeded(stack_read(text, &(stack_pages){6, 1, 2, 3, true}, &stack, &error)) &&
        stack_count(&stack.axes) == 6;
    for (int i = 0; stack.order && i < 6; i++)
        CHECK(stack.order[i] >= 0 && stack.order[i] < 6);
    if (fits) {
        const raster_shape result = {6, 1, 3, 2, true, .value_bytes = 4, .stack = stack.axes};
        text_buffer written = {0};
        const pixel_map map = pixel_map_of(turn_of_orientation(6), 2, 3);
        stack_write(&stack, &result, &map, &written);
        CHECK(!written.failed && written.length > 0);
        free(written.chars);
    }
    stack_free(&stack);
    free(text);
    return fits;
}

/* Plans a grid of 1 mm for it, and reads a corner. */
static bool reads_scan(const scan_options *options, scan *image)
{
    enum { SIDE = 3 };
    regrid grid;
    if (!succeeded(scan_open("input", options, image, &error)) ||
        shape_values(image->shape) > MIB ||
        !succeeded(regrid_plan("input", image->shape, &image->geometry,
                               &(regrid_goal){{"SAR"}, {1, 1, 1}, false}, &grid, &error)))
        return false;
    CHECK(shape_values(grid.shape) > 0 && orientation_is_valid(image->geometry.orientation));
    const tensor_region corner = region_overlap(
        whole_region(image->shape), whole_region((tensor_shape){SIDE, .size = {SIDE, SIDE, SIDE}}));
    float values[SIDE * SIDE * SIDE * SIDE];
    int32_t labels[COUNT_OF(values)];
    return succeeded(options->is_mask ? scan_read_labels(image, corner, labels, &error)
                                      : scan_read(image, corner, values, &error));
}

/* NIfTI and .npy, as an image and as a mask. The other formats have libraries that parse them. */
static bool accepts_scan(const uint8_t *bytes, size_t size)
{
    if (size == 0 || is_image_content(signature_of(bytes, (int64_t)size).kind))
        return false;
    as_file("input", bytes, size);
    bool accepted = false;
    for (int is_mask = 0; is_mask < 2; is_mask++) {
        scan image;
        accepted |= reads_scan(&(scan_options){.is_mask = is_mask}, &image);
        scan_close(&image);
    }
    return accepted;
}

static bool accepts_dataset_json(const uint8_t *bytes, size_t size)
{
    dataset_json declared = {0};
    const bool accepted =
        succeeded(dataset_json_read(as_file("input", bytes, size), &declared, &error));
    for (int64_t i = 0; accepted && i < declared.classes.count; i++) {
        CHECK(is_utf8(declared.classes.items[i]));
        CHECK(i < 2 || label_precedes(declared.labels[i - 1], declared.labels[i]));
    }
    dataset_json_free(&declared);
    return accepted;
}

/* Finding the labels opens no image, so their files may hold anything. */
static bool accepts_labels(const uint8_t *bytes, size_t size)
{
    static const char *const images[] = {"listed/a.png", "listed/007.jpg", "listed/train/1.png",
                                         "listed/train/a.png"};
    mkdir("listed", 0700);
    mkdir("listed/train", 0700);
    for (int i = 0; i < COUNT_OF(images); i++)
        as_file(images[i], images[i], strlen(images[i]));
    static const pleat_task tasks[] = {PLEAT_TASK_AUTO, PLEAT_TASK_MULTILABEL,
                                       PLEAT_TASK_REGRESSION};
    pleat_dataset_options options = {.labels = as_file("input", bytes, size)};
    bool accepted = false;
    for (int i = 0; i < COUNT_OF(tasks); i++) {
        options.task = tasks[i];
        data_location where = {&silent, &options, .task = tasks[i]};
        const bool is_found = succeeded(locate_data("listed", &where, &error));
        for (int split = 0; is_found && split < STORED_SPLITS; split++) {
            pleat_dataset *part = &where.listed[split];
            part->images.shape = image_shape(1, 1, 1);
            accepted |= part->images.count > 0 && finish_dataset(PLEAT_OK, part);
        }
        location_free(&where);
    }
    return accepted;
}

const fuzzed_parser fuzzed_parsers[] = {
    {"idx", accepts_idx},
    {"npy", accepts_npy},
    {"csv", accepts_csv},
    {"labels", accepts_labels},
    {"cifar", accepts_cifar},
    {"safetensors", accepts_safetensors},
    {"onnx", accepts_onnx},
    {"description", accepts_description},
    {"problem", accepts_problem},
    {"tuning", accepts_tuning},
    {"kernel", accepts_kernel},
    {"exif", accepts_exif},
    {"stack", accepts_stack},
    {"picture", accepts_picture},
    {"scan", accepts_scan},
    {"dataset", accepts_dataset_json},
    {NULL, NULL},
};
