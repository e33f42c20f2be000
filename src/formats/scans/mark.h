/* The marks by which pleat knows its own results. Each lies where no reader looks and no editor
 * copies from, so that a mask which someone has corrected is no longer taken for one. */
#pragma once

enum { MARK_SIZE = 4 };

/* In the four bytes after the header, of which only the first has a meaning. */
#define NIFTI_MARK "\0plt"

/* An empty chunk after IHDR. The case of its letters makes it optional, private and not to be
 * copied.
 */
#define PNG_MARK "plET"
enum { PNG_MARK_PLACE = 37 };

/* Between the header and the first strip. */
#define TIFF_MARK "plet"
enum { TIFF_MARK_PLACE = 16 };

/* NumPy itself puts no blank before the bracket that ends a shape. */
#define NPY_MARK ", ), }"
