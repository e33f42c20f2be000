/* A file that can be read in two ways is refused, until its header or a flag says which. */
#include <png.h>

#include "base/text.h"
#include "data_files.h"
#include "shell.h"

#define COUNTING "1,2,3,4,5,6,7,8,9,10,11,12"

static void assert_refuses(const char *line, const char *cause, const char *flag)
{
    assert_int_equal(shell(line), 1);
    ASSERT_CONTAINS(err, cause);
    ASSERT_CONTAINS(err, flag);
}

/* The array at `path` starts with these values, each divided by `white`. */
static void assert_array(const char *path, const float *expected, int count, double white)
{
    pleat_tensor array;
    ASSERT_OK(pleat_tensor_load(path, &array, &last_error));
    for (int i = 0; i < count; i++)
        ASSERT_NEAR(array.values[i], expected[i] / white, 1e-5 * expected[i] / white);
    pleat_free(array.values);
}

static void assert_dumps(const char *arguments, const float *expected, int count, double white)
{
    char line[128];
    snprintf(line, sizeof line, "$P data %s --dump out", arguments);
    succeed(line);
    assert_array("out/train-images.npy", expected, count, white);
}

static void rgb_rows_take_their_order_from_a_flag_or_the_header(void **state)
{
    const float planes[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12},
                from_rgb[] = {1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12},
                from_bgr[] = {3, 6, 9, 12, 2, 5, 8, 11, 1, 4, 7, 10};
    write_text("rgb.csv", "7," COUNTING "\n");
    assert_refuses("$P data rgb.csv", "nothing says in which order", "--layout nhwc");
    assert_dumps("rgb.csv --layout nchw", planes, 12, 255);
    assert_dumps("rgb.csv --layout nhwc", from_rgb, 12, 255);
    write_text("rgb.csv", "label,b0,g0,r0,b1,g1,r1,b2,g2,r2,b3,g3,r3\n7," COUNTING "\n");
    assert_dumps("rgb.csv", from_bgr, 12, 255);
    assert_dumps("rgb.csv --layout nhwc", from_bgr, 12, 255);
    write_text("rgb.csv",
               "label,R_8,R_9,R_10,R_11,G_8,G_9,G_10,G_11,B_8,B_9,B_10,B_11\n7," COUNTING);
    assert_dumps("rgb.csv", planes, 12, 255);
    write_text("rgb.csv", "label,r10,r11,r8,r9,g10,g11,g8,g9,b10,b11,b8,b9\n7," COUNTING);
    assert_refuses("$P data rgb.csv", "nothing says in which order", "--layout nchw");
}

static void a_row_that_counts_up_is_not_taken_for_an_image(void **state)
{
    write_text("t.csv", "0,1,2,3,4,5,6,7,8,9\n3,0,0,0,0,0,0,0,0,0\n");
    assert_refuses("$P data t.csv", "line 1 counts up", "put one above it");
    write_text("t.csv", "label,a,b,c,d,e,f,g,h,i\n0,1,2,3,4,5,6,7,8,9\n");
    assert_dumps("t.csv", (float[]){1, 2, 3}, 3, 255);

    text_buffer text = {0};
    for (int i = 0; i < 2 * 257; i++)
        text_append(&text, "%d%c", i < 257 ? i : 5, i % 257 < 256 ? ',' : '\n');
    write_text("t.csv", text.chars);
    free(text.chars);
    assert_dumps("t.csv", (float[]){5, 5, 5}, 3, 255);
}

static void a_stray_fraction_changes_no_scale(void **state)
{
    static const char *const mixed[] = {"7,0,9,255,4\n3,5,6.5,7,1\n", "7,0,9,255,4.5\n",
                                        "7,0,9,255,4\n3,.1,.2,.3,.4\n3,.1,.2,.3,.4\n"};
    for (int i = 0; i < COUNT_OF(mixed); i++) {
        write_text("t.csv", mixed[i]);
        assert_refuses("$P data t.csv", "has a pixel with a fraction", "--pixel-divisor");
        assert_dumps("t.csv --pixel-divisor 255", (float[]){0, 9, 255}, 3, 255);
        assert_dumps("t.csv --pixel-divisor 1", (float[]){0, 9, 255}, 3, 1);
    }
    write_text("t.csv", "7,0,9,256,4\n");
    assert_refuses("$P data t.csv", "outside 0 to 255", "--pixel-divisor");
    assert_dumps("t.csv --pixel-divisor 1", (float[]){0, 9, 256}, 3, 1);
    write_npy("wide.npy", "<i2", "False", "(1, 2, 2)", (int16_t[]){0, 9, 256, 4}, 8);
    assert_dumps("wide.npy --pixel-divisor 255", (float[]){0, 9, 256}, 3, 255);
}

/* One image gives these logits, as a PNG, as bytes, and as floats of either scale. */
static void assert_same_logits(const char *model, const char *const inputs[4])
{
    pleat_tensor first;
    for (int i = 0; i < 4; i++) {
        char line[128];
        snprintf(line, sizeof line, "$P predict %s %s --logits l.npy", model, inputs[i]);
        succeed(line);
        pleat_tensor logits;
        ASSERT_OK(pleat_tensor_load("l.npy", i ? &logits : &first, &last_error));
        if (i > 0) {
            ASSERT_NEAR(logits.values[0], first.values[0], 1e-5);
            pleat_free(logits.values);
        }
    }
    pleat_free(first.values);
}

static void pixels_on_another_scale_than_the_models_are_refused(void **state)
{
    write_text("net.txt", "pleat-model 1\ndense outputs=classes\n");
    write_png("one.png", 2, 2, PNG_COLOR_TYPE_GRAY, 8, false, (uint8_t[]){0, 51, 102, 255});
    write_text("bytes.csv", "0,51,102,255\n");
    write_text("small.csv", "0,0.2,0.4,1\n");
    write_npy("large.npy", "<f4", "False", "(2, 2)", (float[]){0, 51, 102, 255}, 16);
    write_npy("black.npy", "<f4", "False", "(2, 2)", (float[]){0, 0, 0, 0}, 16);
    succeed("mkdir set && seq 40 | awk '{ print $1 % 2 \",\" $1 \",90,200,7\" }' >set/train.csv && "
            "$P train net.txt --data set --steps 2 --out small && "
            "$P train net.txt --data set --steps 2 --out large --pixel-divisor 1");
    assert_refuses("$P predict small large.npy", "its pixels reach 255", "--pixel-divisor 255");
    assert_same_logits("small", (const char *[]){"one.png", "bytes.csv", "small.csv",
                                                 "large.npy --pixel-divisor 255"});
    assert_refuses("$P predict large one.png", "its pixels reach 1 ", "--pixel-divisor");
    assert_refuses("$P predict large small.csv", "its pixels reach 1 ", "--pixel-divisor");
    assert_refuses("$P eval large --data set --all-images", "its pixels reach", "--pixel-divisor");
    assert_same_logits("large", (const char *[]){"large.npy", "one.png --pixel-divisor 1",
                                                 "bytes.csv --pixel-divisor 1",
                                                 "large.npy --pixel-divisor 1"});
    succeed("$P predict small black.npy && $P predict large black.npy");

    write_text("set/test.csv", "0,0.5,90.5,200.5,7.5\n");
    assert_refuses("$P train net.txt --data set", "test.csv: its pixels reach", "--pixel-divisor");
}

static void filter_asks_whether_a_short_last_axis_is_colour(void **state)
{
    enum { N = 2, H = 5, W = 6, C = 3, COUNT = N * H * W * C };
    float planes[COUNT];
    uint8_t by_rows[COUNT], by_columns[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const int n = i / (C * H * W), c = i / (H * W) % C, y = i / W % H, x = i % W;
        planes[i] = by_rows[((n * H + y) * W + x) * C + c] =
            by_columns[((c * W + x) * H + y) * N + n] = (uint8_t)i;
    }
    write_npy("a.npy", "|u1", "False", "(5, 6, 3)", by_rows, COUNT / N);
    write_npy("b.npy", "|u1", "False", "(2, 5, 6, 3)", by_rows, COUNT);
    write_npy("c.npy", "|u1", "True", "(2, 5, 6, 3)", by_columns, COUNT);
    for (int i = 0; i < 3; i++) {
        char line[128];
        const int length =
            snprintf(line, sizeof line, "$P filter %c.npy box:1 --out o.npy", 'a' + i);
        assert_refuses(line, "could be channels or the width", "--layout nhwc");
        snprintf(line + length, sizeof line - (size_t)length, " --layout nhwc");
        succeed(line);
        assert_array("o.npy", planes, i ? COUNT : COUNT / N, 1);
    }
    succeed("$P filter a.npy box:1 --out o.npy --layout nchw");
    ASSERT_CONTAINS(out, "5x6x3");
    assert_array("o.npy", (float[]){0, 30, 60, 1}, 4, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rgb_rows_take_their_order_from_a_flag_or_the_header),
        cmocka_unit_test(a_row_that_counts_up_is_not_taken_for_an_image),
        cmocka_unit_test(a_stray_fraction_changes_no_scale),
        cmocka_unit_test(pixels_on_another_scale_than_the_models_are_refused),
        cmocka_unit_test(filter_asks_whether_a_short_last_axis_is_colour),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
