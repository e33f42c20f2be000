/* A *split list* is a text file, such as test_list.txt, that names the images of one split. */
#pragma once

#include "data/labels/sheet.h"

/* Gives the rows of a lone table the splits of the lists in its folder and in the images' root,
 * unless they have some already. It comes while the index can look names up. */
pleat_status sheet_take_split_lists(label_sheet *sheet, pleat_error *error);
