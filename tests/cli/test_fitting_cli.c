/* The best epoch, patience, several labels and numbers, as scripts see them. */
#include <math.h>

#include "data_files.h"
#include "shell.h"

enum { IMAGES = 96, SIDE = 4 };

/* A grey level tells the class, but in val/ the classes are swapped: so training only harms. */
static void write_misleading_folders(void)
{
    for (int i = 0; i < 24; i++) {
        const bool is_held_out = i >= 16, is_bright = i % 2;
        char path[64];
        snprintf(path, sizeof path, "swapped/%s/%s/%d.png", is_held_out ? "val" : "train",
                 is_bright != is_held_out ? "<b>right" : "dark", i);
        write_flat_png(path, SIDE, SIDE, (uint8_t)(is_bright ? 200 + i : i));
    }
}

/* The top and the bottom half are each bright or dark. */
static void write_table(void)
{
    static const char *const tags[] = {"", "top", "bottom", "top|bottom"};
    make_parents("halves/labels.csv");
    FILE *table = fopen("halves/labels.csv", "w");
    fputs("file,tags,price\n", table);
    for (int i = 0; i < IMAGES; i++) {
        uint8_t pixels[SIDE * SIDE];
        for (int at = 0; at < SIDE * SIDE; at++)
            pixels[at] = (uint8_t)((i >> (at >= SIDE * SIDE / 2) & 1) * 200 + i / 4);
        char path[64];
        snprintf(path, sizeof path, "halves/images/%d.png", i);
        write_png(path, SIDE, SIDE, 0, 8, false, pixels);
        fprintf(table, "%d.png,%s,%d\n", i, tags[i % 4], 50000 + 100 * pixels[0]);
    }
    fclose(table);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_misleading_folders();
    write_table();
    write_text("net.txt", "pleat-model 1\ndense outputs=8\ntanh\ndense outputs=classes");
    write_text("line.txt", "pleat-model 1\ndense outputs=classes");
    return 0;
}

static const json_t *entry(const char *key, size_t index)
{
    return json_array_get(json_object_get(result, key), index);
}

#define HARMED "$P train net.txt --data swapped --epochs 9 --batch 8 --lr 0.05 --threads 1 "

static void the_file_holds_the_best_epoch(void **state)
{
    succeed(HARMED "--out best --json --log best.csv");
    const double loss = number(result, "held_out_loss");
    assert_true(number(result, "best_epoch") == 1 && number(result, "steps") == 18 &&
                number(result, "kept_step") == 2);
    ASSERT_CONTAINS(err, "s; held-out accuracy ");
    succeed("$P export best --out best.onnx && $P eval best.onnx --data swapped --json >score");
    succeed("cat score");
    ASSERT_NEAR(number(result, "loss"), loss, 1e-5);
    succeed(HARMED "--keep last --json");
    assert_true(number(result, "held_out_loss") > 2 * loss && number(result, "kept_step") == 18);
}

static void test_images_choose_no_epoch_unasked(void **state)
{
    succeed("cp -r swapped tested && mv tested/val tested/test && " HARMED "--data tested --json");
    assert_true(number(result, "kept_step") == 18);
    succeed(HARMED "--data tested");
    ASSERT_CONTAINS(out, "kept the last epoch, though epoch 1 scored better");
    succeed(HARMED "--data tested --keep best --json");
    assert_true(number(result, "kept_step") == 2);
}

static void patience_ends_a_run_for_good(void **state)
{
    succeed(HARMED "--patience 3 --out patient --resume --json");
    assert_true(number(result, "steps") == 8 &&
                json_is_true(json_object_get(result, "stopped_early")));
    succeed("cp patient before && " HARMED "--out patient --resume && cmp patient before");
    ASSERT_CONTAINS(out, "after 8 steps; the run had already ended");
    assert_int_equal(shell(HARMED "--out patient --resume --class-weights balanced"), 2);
    ASSERT_CONTAINS(err, "other class weights");
}

static void the_report_has_settings_and_thumbnails(void **state)
{
    succeed(HARMED "--class-weights balanced --log weighed.csv --report page.html");
    ASSERT_CONTAINS(out, "kept the weights of epoch 1");
    succeed("cat weighed.csv page.html");
    const char *const parts[] = {",held_out_balanced_accuracy\n",
                                 "<th>Peak learning rate<td>0.05\n",
                                 "<th>Class weights<td>balanced\n",
                                 "src=\"data:image/png;base64,iVBOR",
                                 "epoch 1 scored best",
                                 ">precision<"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        ASSERT_CONTAINS(out, parts[i]);
    assert_null(strstr(out, "<b>right"));
}

#define HALVES "--data halves --threads 1 --label-column "
#define LEARN "$P train line.txt --batch 16 --lr 0.03 " HALVES

static void several_labels_from_a_table_to_a_prediction(void **state)
{
    succeed(LEARN "tags --epochs 20 --out tags --json");
    assert_string_equal(text(result, "task"), "multilabel");
    assert_true(number(result, "f1") == 1 && number(result, "auc") == 1);
    succeed("$P bench tags --seconds 0");
    succeed("$P eval tags --json " HALVES "tags");
    assert_true(number(result, "accuracy") == 1 && json_number_value(entry("class_f1", 1)) == 1);
    succeed("$P predict tags halves/images/0.png halves/images/1.png halves/images/3.png --json");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(json_array_size(json_object_get(entry("predictions", i), "labels")), i);
    assert_string_equal(text(entry("predictions", 1), "class"), "top");
    succeed("$P eval line.txt --report tags.html " HALVES "tags");
    ASSERT_CONTAINS(out, "; predicted ");
}

static void numbers_from_a_table_to_a_prediction(void **state)
{
    succeed(LEARN "price --task regression --epochs 20 --out price --report price.html --json");
    const double error = number(result, "mae");
    assert_true(error < 300 && number(result, "r2") > 0.99);
    succeed("$P bench price --seconds 0 && $P export price --out price.onnx");
    succeed("$P eval price.onnx --json " HALVES "price");
    ASSERT_NEAR(json_number_value(entry("column_mae", 0)), error, 0.1);
    succeed("$P predict price halves/images/1.png --json");
    ASSERT_NEAR(number(json_object_get(entry("predictions", 0), "values"), "price"), 70000, 1000);
    succeed("$P predict price.onnx halves/images/1.png");
    ASSERT_CONTAINS(out, "1.png\tprice\t");
}

/* Each rank keeps its own part of the best weights. */
static void ranks_keep_the_same_epoch(void **state)
{
    need_mpi();
    succeed(HARMED "--json");
    const double loss = number(result, "held_out_loss");
    succeed(MPIRUN " 2 " HARMED "--parallel filter=2 --out parts");
    succeed("$P eval parts --data swapped --json");
    ASSERT_NEAR(number(result, "loss"), loss, 1e-4);
    succeed(LEARN "price --task regression --epochs 2 --json");
    const double error = number(result, "mae");
    succeed(MPIRUN " 2 " LEARN "price --task regression --epochs 2 --json");
    ASSERT_NEAR(number(result, "mae"), error, 1e-3 * error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_holds_the_best_epoch),
        cmocka_unit_test(test_images_choose_no_epoch_unasked),
        cmocka_unit_test(patience_ends_a_run_for_good),
        cmocka_unit_test(the_report_has_settings_and_thumbnails),
        cmocka_unit_test(several_labels_from_a_table_to_a_prediction),
        cmocka_unit_test(numbers_from_a_table_to_a_prediction),
        cmocka_unit_test(ranks_keep_the_same_epoch)};
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
