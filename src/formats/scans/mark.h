/* The marks by which pleat knows its own results. Each lies where no reader looks and no editor
 * copies from, so that a mask which someone has corrected is no longer taken for one. */
#pragma once

#include <stddef.h>

enum { MARK_SIZE = 4 };

/* In the four bytes after the header, of which only the first has a meaning. */
#define NIFTI_MARK "\0plt"

/* An empty chunk after IHDR. The case of its letters makes it optional, private and not to be
 * copied.
 */
#define PNG_MARK "plET"
enum { PNG_MARK_PLACE = 37, PNG_MARK_BYTES = 12 };

/* `to` has room for PNG_MARK_BYTES more. */
void copy_png_with_mark(const void *png, size_t size, void *to);

/* Between the header and the first strip. */
#define TIFF_MARK "plet"
enum { TIFF_MARK_PLACE = 16 };

/* NumPy itself puts no blank before the bracket that ends a shape. */
#define NPY_MARK ", ), }"
