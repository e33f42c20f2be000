/* The one decoder of the text that people save: CSV, kernels, descriptions and lists of names. */
#pragma once

#include "base/names.h"
#include "formats/reader.h"

/* Whether the content starts as text does, in UTF-16, UTF-32 or an encoding that extends ASCII. */
bool reader_is_text(const reader *in);

/* Refuses other content as "not `expected`", and names its format or its first stray byte. */
pleat_status reader_expect_text(const reader *in, const char *expected, pleat_error *error);

/* All of the content, without NULs, byte-order marks, zero-width spaces or DOS's end of file, and
 * with plain spaces for no-break ones. Marked UTF-16 and UTF-32 become UTF-8; other bytes stay as
 * they are, since a title or a comment may be in any encoding. Free the text even on failure. */
pleat_status reader_text(reader *in, int64_t max_bytes, text_buffer *text, pleat_error *error);

/* Adds the name on each line that is not blank, tidied as formats/class_name.h says. */
pleat_status read_class_list(const char *path, name_list *names, pleat_error *error);
