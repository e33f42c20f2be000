/* The loaders that the fuzzers call. */
#pragma once

#include "data/layouts/arrays.h"
#include "data/layouts/cifar.h"
#include "data/layouts/csv_table.h"
