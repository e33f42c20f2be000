/* The binary versions of CIFAR-10 and CIFAR-100. They have no header: a record is a label (in
 * CIFAR-100 a coarse one, then a fine one) and 3x32x32 bytes. */
#pragma once

#include "data/layouts/layout.h"

/* Joins the files, and names the classes from the list that lies beside the first. */
pleat_status load_cifar(const name_list *paths, pleat_dataset *data, pleat_error *error);
