/* Replays the seeds and findings of the fuzzers. Each must be read, unless its name says "refused".
 */
#include "../../fuzz/parsers.h"
#include "formats/directory.h"
#include "support.h"

static void every_input_has_its_result(void **state)
{
    for (const fuzzed_parser *parser = fuzzed_parsers; parser->name; parser++) {
        directory inputs = {0};
        ASSERT_OK(directory_list(path_join(FUZZ_INPUTS, parser->name).chars, &inputs, &last_error));
        assert_true(inputs.files.count > 0);
        for (int64_t i = 0; i < inputs.files.count; i++) {
            const char *path = inputs.files.items[i];
            size_t size;
            uint8_t *bytes = (uint8_t *)read_file(path, &size);
            const bool good = !has_word(path_last(path), "refused");
            if (parser->accepts(bytes, size) != good)
                fail_msg("%s was %s", path, good ? "refused" : "accepted");
            for (size_t cut = 0; cut < size; cut += 1 + size / 16)
                parser->accepts(bytes, cut);
            free(bytes);
        }
        directory_free(&inputs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_input_has_its_result)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
