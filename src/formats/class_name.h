/* Class names as people type them. Texts that look the same must name the same class, although
 * macOS spells an accent in two characters, and spreadsheets keep stray spaces. */
#pragma once

#include "base/names.h"

/* Adds a UTF-8 name in Unicode's form NFC, with plain spaces, and none at its ends. */
pleat_status names_add_tidy(name_list *names, const char *name, pleat_error *error);

/* Adds what a UTF-8 name has in common with those that differ from it in case or in the width of
 * their characters: its form NFKC_Casefold, without a last stop or comma. */
pleat_status names_add_folded(name_list *names, const char *name, pleat_error *error);
