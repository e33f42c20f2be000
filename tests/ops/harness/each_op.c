#include "each_op.h"

#include <stdio.h>

#include "ops/list.h"

int test_each_op(CMUnitTestFunction test, int argc, char **argv)
{
    int names = 0, rows = 0, count = 0;
    for (int i = 1; i < argc; i++) {
        const bool is_op = op_named(slice_of(argv[i]));
        if (!is_op && strcmp(argv[i], "device") != 0) {
            fprintf(stderr, "'%s' is not in src/ops/list.c\n", argv[i]);
            return 2;
        }
        names += is_op;
    }
    while (op_at(rows))
        rows++;
    struct CMUnitTest *tests = memory_zeroed(rows, sizeof *tests);
    for (int row = 0; row < rows; row++) {
        bool wanted = names == 0;
        for (int i = 1; i < argc; i++)
            wanted = wanted || strcmp(argv[i], op_at(row)->name) == 0;
        if (wanted)
            tests[count++] =
                (struct CMUnitTest){op_at(row)->name, test, .initial_state = (void *)op_at(row)};
    }
    const int failures = _cmocka_run_group_tests("ops", tests, (size_t)count, enter_scratch_folder,
                                                 leave_scratch_folder);
    free(tests);
    return failures > 0;
}
