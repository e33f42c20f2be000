#include "formats/scans/mark.h"

#include <sys/stat.h>

#include "formats/array.h"
#include "formats/scan_writer.h"
#include "formats/scans/nifti_header.h"
#include "formats/signature.h"

void copy_png_with_mark(const void *png, size_t size, void *to)
{
    enum { START = PNG_MARK_PLACE - 4 };
    static const char chunk[] = "\0\0\0\0" PNG_MARK "\xea\xbe\x63\x69"; /* length, name and CRC */
    memcpy(to, png, START);
    memcpy((char *)to + START, chunk, PNG_MARK_BYTES);
    memcpy((char *)to + START + PNG_MARK_BYTES, (const char *)png + START, size - START);
}

static bool has_mark_at(reader *in, int64_t place, const char *mark)
{
    char found[MARK_SIZE];
    return reader_skip(in, place - in->position, NULL) == PLEAT_OK &&
           reader_bytes(in, found, MARK_SIZE, NULL) == PLEAT_OK &&
           memcmp(found, mark, MARK_SIZE) == 0;
}

static bool has_mark(reader *in)
{
    if (is_nifti(in)) {
        nifti_2_header fields;
        nifti_kind kind;
        return nifti_read_fields(in, &fields, &kind, NULL) == PLEAT_OK &&
               has_mark_at(in, in->position, NIFTI_MARK);
    }
    for (int64_t at = 0; is_npy(in) && at + COUNT_OF(NPY_MARK) <= in->head_size; at++)
        if (memcmp(in->head + at, NPY_MARK, COUNT_OF(NPY_MARK) - 1) == 0)
            return true;
    const content_kind kind = signature_of(in->head, in->head_size).kind;
    return (kind == CONTENT_PNG && has_mark_at(in, PNG_MARK_PLACE, PNG_MARK)) ||
           (kind == CONTENT_TIFF && has_mark_at(in, TIFF_MARK_PLACE, TIFF_MARK));
}

bool scan_is_result(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    reader in;
    const bool marked = reader_open(path, &in, NULL) == PLEAT_OK && has_mark(&in);
    reader_close(&in);
    return marked;
}
