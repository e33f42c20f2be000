/* Files over a limit are refused with that limit, within a second of processor time and 256 MB. */
#include <arpa/inet.h>
#include <unistd.h>
#include <zlib.h>

#include "base/limits.h"
#include "base/system.h"
#include "data_files.h"
#include "shell.h"

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif
/* A sanitizer reserves terabytes of address space, so there only the messages are checked. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define CAPS ""
#else
#define CAPS "ulimit -v 250000; ulimit -t 1; "
#endif

static void assert_refused(const char *arguments, const char *words)
{
    char line[256];
    snprintf(line, sizeof line, CAPS "$P %s --threads 1", arguments);
    if (shell(line) != 1 || !strstr(err, words))
        fail_msg("%s should fail with '%s', not: %s", line, words, err);
}

#define MODEL "export ./f --out f.onnx --overwrite"
#define BYTES(literal) (literal), sizeof(literal) - 1

static void append_repeated(const char *piece, size_t size, int64_t count)
{
    FILE *file = fopen("f", "ab");
    for (int64_t i = 0; i < count; i++)
        fwrite(piece, 1, size, file);
    assert_int_equal(fclose(file), 0);
}

/* The rest of the file is a hole, which takes no room on disk. */
static void write_sparse(const char *start, size_t start_size, int64_t size)
{
    write_file("f", start, start_size);
    assert_int_equal(truncate("f", size), 0);
}

static void arrays(void **state)
{
    write_file("f", BYTES("\0\0\x08\x09"));
    assert_refused("data f", "limit of 8");
    write_sparse(BYTES("\0\0\x08\3\0\1\0\1\0\0\4\0\0\0\4\0"), 65 * GIB);
    assert_refused("data f", "limit of 64 GiB");
    write_file("f", BYTES("\x93NUMPY\2\0\xff\xff\xff\x7f"));
    assert_refused("data f", "limit of 10000 bytes");
    write_npy("f", "|u1", "False", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", "", 1);
    assert_refused("data f", "limit of 8 axes");
    write_npy("f", "|u1", "False", "(2000000000, 2000000000)", "", 1);
    assert_refused("data f", "limit of 2^42 elements");
    write_npy("f", "|u1", "False", "(16384, 1024, 1024)", "", 1);
    assert_int_equal(truncate("f", 17 * GIB), 0);
    write_npy("image", "|u1", "False", "(1, 1)", "", 1);
    assert_refused("filter image f --out f.npy", "limit of 64 GiB");
}

static void tables_and_batches(void **state)
{
    write_text("f", "");
    append_repeated(BYTES("0,0,0,0,"), MAX_CSV_COLUMNS);
    assert_refused("data f", "limit of 4194304 columns");
    assert_int_equal(truncate("f", 65 * GIB), 0);
    assert_refused("data f", "limit of 64 GiB");
    write_sparse(BYTES("\1"), 65 * GIB);
    assert_refused("data f", "limit of 64 GiB");

    /* Gzip files may be joined, so this unpacks to 1 GiB. */
    char *zeros = memory_alloc(16 * MIB);
    write_gzip("member", memset(zeros, '0', 16 * MIB), 16 * MIB);
    free(zeros);
    size_t size;
    char *member = read_file("member", &size);
    write_text("f", "");
    append_repeated(member, size, 64);
    free(member);
    assert_refused("data f", "limit of 500 times its size");
}

static void write_swollen_png(uint32_t side)
{
    enum { IHDR = 12, WIDTH = 16, HEIGHT = 20, CRC = 29 };
    size_t size;
    write_flat_png("f", 1, 1, 0);
    uint8_t *png = (uint8_t *)read_file("f", &size);
    memcpy(png + WIDTH, &(uint32_t){htonl(side)}, 4);
    memcpy(png + HEIGHT, png + WIDTH, 4);
    memcpy(png + CRC, &(uint32_t){htonl((uint32_t)crc32(0, png + IHDR, CRC - IHDR))}, 4);
    write_file("f", png, size);
    free(png);
}

static void images(void **state)
{
    write_swollen_png(20000);
    assert_refused("data f", "20000x20000 pixels are over the limit");
    write_swollen_png(INT32_MAX);
    assert_refused("data f", "limit of 1000000 pixels on a side");

    size_t size;
    write_jpeg("f", 1, 1, (jpeg_style){JCS_GRAYSCALE, JCS_GRAYSCALE, true, 0}, (uint8_t[]){0});
    char *jpeg = read_file("f", &size), *frame = jpeg;
    while (memcmp(frame, "\xff\xc2", 2) != 0)
        frame++;
    memset(frame + 5, 0xf0, 4);
    write_file("f", jpeg, size);
    assert_refused("data f", "61680x61680 pixels are over the limit");
    frame[4] = 12;
    write_file("f", jpeg, size);
    free(jpeg);
    assert_refused("data f", "12 bits, where the limit is 8");

    /* Fields for the width, height, bits, colours, and the strip's offset and size. */
    write_sparse(BYTES("II*\0\x08\0\0\0\6\0"
                       "\0\1\4\0\1\0\0\0\0\0\0\x80"
                       "\1\1\4\0\1\0\0\0\1\0\0\0"
                       "\2\1\3\0\1\0\0\0\x08\0\0\0"
                       "\6\1\3\0\1\0\0\0\1\0\0\0"
                       "\x11\1\4\0\1\0\0\0\x80\0\0\0"
                       "\x17\1\4\0\1\0\0\0\0\0\0\x80"),
                 3 * GIB);
    assert_refused("filter f box --out f.npy", "limit of 2147483647 pixels on a side");
}

/* libjpeg's own progression, and then scans that each say that no coefficient changes. */
static void write_scans(int count)
{
    enum { OWN_SCANS = 6 };
    size_t size;
    write_jpeg("f", 1, 1, (jpeg_style){JCS_GRAYSCALE, JCS_GRAYSCALE, true, 0}, (uint8_t[]){0});
    char *jpeg = read_file("f", &size);
    write_file("f", jpeg, size - 2);
    free(jpeg);
    append_repeated(BYTES("\xff\xda\0\x08\1\1\0\1\x3f\0\x7f"), count - OWN_SCANS);
    append_repeated(BYTES("\xff\xd9"), 1);
}

static void jpeg_scans(void **state)
{
    write_scans(MAX_JPEG_SCANS);
    succeed("$P filter f box --out f.npy");
    write_scans(MAX_JPEG_SCANS + 1);
    assert_refused("filter f box --out f.npy", "limit of 500 scans");
}

static void descriptions(void **state)
{
    write_text("f", "pleat-model 1\ninput 1x2x2\n");
    append_repeated(BYTES("relu\n"), MAX_NODES);
    assert_refused(MODEL, "at most 4095 layers");
    assert_int_equal(truncate("f", GIB), 0);
    assert_refused(MODEL, "limit of 1 MiB");
    write_text("f", "pleat-model 1\ninput 2000000000x1x1\nrelu\n");
    assert_refused(MODEL, "channels is over the limit");
}

/* A header that is `start`, then `piece` over and over. */
static void write_header(const char *start, const char *piece, int64_t count)
{
    const int64_t length = (int64_t)strlen(start) + count * (int64_t)strlen(piece);
    write_file("f", &length, sizeof length);
    append_repeated(start, strlen(start), 1);
    append_repeated(piece, strlen(piece), count);
}

static void safetensors(void **state)
{
    write_sparse(BYTES("\0\0\0\x40\0\0\0\0{"), 2 * GIB);
    assert_refused(MODEL, "limit of 100000000 bytes");
    write_header("{\"a\":", "[", 100000);
    assert_refused(MODEL, "limit of 32 levels");
    write_header("{\"a\":[", "[],[],[],[],", MAX_JSON_VALUES / 2);
    assert_refused(MODEL, "limit of 2097152 values");
    write_header("{", "\"a\":{},", MAX_TENSORS + 1);
    assert_refused(MODEL, "limit of 131072 entries");
    write_header("{\"a\":{\"shape\":[1,1,1,1,1,1,1,1,1]}}", "", 0);
    assert_refused(MODEL, "limit of 8 axes");
    write_header("{\"a\":{\"dtype\":\"F32\",\"shape\":[4194304,4194304],\"data_offsets\":[0,0]}}",
                 "", 0);
    assert_refused(MODEL, "limit of 2^42 elements");
}

static void onnx(void **state)
{
    write_sparse(BYTES("\x08\x08\x3a"), 3 * GIB);
    assert_refused(MODEL, "limit of 2 GiB");
    /* A graph of 2^23 bytes: of empty nodes, and then of empty tensors. */
    write_file("f", BYTES("\x08\x08\x3a\x80\x80\x80\x04"));
    append_repeated(BYTES("\x0a\0"), 1 << 22);
    assert_refused(MODEL, "limit of 65536 nodes");
    write_file("f", BYTES("\x08\x08\x3a\x80\x80\x80\x04"));
    append_repeated(BYTES("\x2a\0"), 1 << 22);
    assert_refused(MODEL, "limit of 2097152 protobuf fields");
}

static void a_model_too_large_is_told_its_need(void **state)
{
    write_text("f", "pleat-model 1\ninput 1x1024x1024\ndense outputs=1048576 bias=no\n");
    assert_refused(MODEL, "the model needs 4194304.0 MiB");
    if (!CAPS[0])
        return;
    write_text("f", "pleat-model 1\ninput 1x32x32\ndense outputs=20480 bias=no\ndense outputs=2\n");
    assert_refused("bench ./f --batch 1", "optimizer's state, needs 240.5 MiB");
    write_text("f", "pleat-model 1\ninput 1x512x512\nconv filters=512 kernel=1\nglobal_avgpool\n");
    assert_refused("bench ./f --batch 2 --tune-seconds 0", "a batch of this size needs");
    assert_refused("bench resnet20 --batch 4096", "a batch of this size needs");
}

/* A matrix of them would take 3.2 GB. */
static void twenty_thousand_classes_need_little_memory(void **state)
{
    write_text("wide.txt", "pleat-model 1\ndense outputs=classes\n");
    succeed("rows() { seq 0 $1 19999 | awk -v step=$1 '{ print $1 \",\" $1 % 200 \",\" int($1 / "
            "200) \",0,\" step }'; } && "
            "mkdir wide && rows 1 >wide/train.csv && rows 100 >wide/test.csv");
    succeed(CAPS "$P data wide --json");
    assert_int_equal(json_array_size(json_object_get(result, "classes")), 20000);
    succeed(CAPS
            "$P train wide.txt --data wide --steps 1 --threads 1 --out wide.st --report wide.html");
    succeed(CAPS "$P eval wide.st --data wide --threads 1 --json");
    assert_true(number(result, "samples") == 200 &&
                json_is_null(json_object_get(result, "confusion")));
    const json_t *cells = json_object_get(result, "confusion_cells");
    assert_int_equal(json_array_size(cells), 200);
    assert_int_equal(json_integer_value(json_array_get(json_array_get(cells, 199), 0)), 19900);
}

static void control_groups_bound_the_memory(void **state)
{
    write_text("groups/job/memory.max", "5000\n");
    write_text("groups/job/step/memory.max", "max\n");
    write_text("groups/memory/memory.limit_in_bytes", "7000\n");
    write_text("member", "0::/job/step\n");
    assert_int_equal(cgroup_memory_limit("member", "groups"), 5000);
    write_text("member", "5:cpu:/job\n4:memory:/unseen\n0::/\n");
    assert_int_equal(cgroup_memory_limit("member", "groups"), 7000);
    assert_int_equal(cgroup_memory_limit("absent", "groups"), INT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays),
        cmocka_unit_test(tables_and_batches),
        cmocka_unit_test(images),
        cmocka_unit_test(jpeg_scans),
        cmocka_unit_test(descriptions),
        cmocka_unit_test(safetensors),
        cmocka_unit_test(onnx),
        cmocka_unit_test(a_model_too_large_is_told_its_need),
        cmocka_unit_test(twenty_thousand_classes_need_little_memory),
        cmocka_unit_test(control_groups_bound_the_memory),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_shell_folder);
}
