/* Running one cmocka test for each row of the list of ops. */
#pragma once

#include "support.h"

/* The test's state is the row. Arguments that name ops limit the run to those; "device" is not one.
 * Tests run in an empty folder. Returns the program's exit status. */
int test_each_op(CMUnitTestFunction test, int argc, char **argv);
