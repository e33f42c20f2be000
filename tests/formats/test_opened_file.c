/* Reads give the file's bytes, whether they come from its ends in memory or from the disk. */
#include "data_files.h"
#include "formats/opened_file.h"

enum { END = FILE_END_BYTES, LARGEST = 5 * END };

static void check_reads(const uint8_t *bytes, int64_t size)
{
    static uint8_t got[LARGEST + 1];
    write_file("file", bytes, (size_t)size);
    opened_file file;
    ASSERT_OK(opened_file_open("file", &file, &last_error));
    assert_int_equal(file.size, size);
    const int64_t edges[] = {0, END, 2 * (int64_t)END, size - END, size};
    for (int i = 0; i < 3 * COUNT_OF(edges); i++) {
        for (int j = 0; j < 3 * COUNT_OF(edges); j++) {
            const int64_t first = edges[i / 3] + i % 3 - 1, end = edges[j / 3] + j % 3 - 1;
            if (first < 0 || end <= first)
                continue;
            const pleat_status status =
                opened_file_read(&file, first, got, end - first, &last_error);
            if (end > size) {
                ASSERT_FAILS(status, PLEAT_ERROR_DATA, "file: truncated");
                continue;
            }
            ASSERT_OK(status);
            assert_memory_equal(got, bytes + first, (size_t)(end - first));
        }
    }
    opened_file_close(&file);
}

static void every_read_near_an_edge_is_right(void **state)
{
    static uint8_t bytes[LARGEST];
    for (int i = 0; i < LARGEST; i++)
        bytes[i] = (uint8_t)(i % 251);
    const int sizes[] = {0, 1, END, END + 1, 2 * END - 1, 2 * END, 2 * END + 1, 3 * END, LARGEST};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        check_reads(bytes, sizes[i]);
}

static void what_cannot_be_read_is_named(void **state)
{
    opened_file file;
    ASSERT_FAILS(opened_file_open("absent", &file, &last_error), PLEAT_ERROR_IO, "absent");
    ASSERT_FAILS(opened_file_open(".", &file, &last_error), PLEAT_ERROR_IO, "Is a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_read_near_an_edge_is_right),
        cmocka_unit_test(what_cannot_be_read_is_named),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
