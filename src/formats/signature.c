#include "formats/signature.h"

#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/text.h"

enum { DICOM_PREAMBLE = 128 };

/* In a pattern, '.' stands for any byte. */
#define PATTERN(bytes) bytes, sizeof(bytes) - 1
static const struct {
    const char *pattern;
    int64_t length;
    signature signature;
} binary_formats[] = {
    {PATTERN("\x89PNG"), {CONTENT_PNG, "a PNG image"}},
    {PATTERN("\xff\xd8\xff"), {CONTENT_JPEG, "a JPEG image"}},
    {PATTERN("BM....\0\0\0\0"), {CONTENT_OTHER_IMAGE, "a BMP image"}},
    {PATTERN("GIF8.a"), {CONTENT_OTHER_IMAGE, "a GIF image"}},
    {PATTERN("II*\0"), {CONTENT_TIFF, "a TIFF image"}},
    {PATTERN("MM\0*"), {CONTENT_TIFF, "a TIFF image"}},
    {PATTERN("II+\0"), {CONTENT_TIFF, "a BigTIFF image"}},
    {PATTERN("MM\0+"), {CONTENT_TIFF, "a BigTIFF image"}},
    {PATTERN("\x5c\1\0\0"), {CONTENT_OTHER, "a NIfTI scan"}},
    {PATTERN("\0\0\1\x5c"), {CONTENT_OTHER, "a NIfTI scan"}},
    {PATTERN("....n+2\0"), {CONTENT_OTHER, "a NIfTI scan"}},
    {PATTERN("NRRD000"), {CONTENT_OTHER, "a NRRD scan; convert it to NIfTI"}},
    {PATTERN("ObjectType = Image"), {CONTENT_OTHER, "a MetaImage scan; convert it to NIfTI"}},
    {PATTERN("SIMPLE  ="), {CONTENT_OTHER, "a FITS file"}},
    {PATTERN("RIFF....WEBP"), {CONTENT_OTHER_IMAGE, "a WebP image"}},
    {PATTERN("....ftyphei"), {CONTENT_OTHER_IMAGE, "a HEIC image"}},
    {PATTERN("....ftypmif1"), {CONTENT_OTHER_IMAGE, "a HEIF image"}},
    {PATTERN("....ftypavi"), {CONTENT_OTHER_IMAGE, "an AVIF image"}},
    {PATTERN("\0\0\0\x0cjP  "), {CONTENT_OTHER_IMAGE, "a JPEG 2000 image"}},
    {PATTERN("P5\n"), {CONTENT_OTHER_IMAGE, "a PGM image"}},
    {PATTERN("P6\n"), {CONTENT_OTHER_IMAGE, "a PPM image"}},
    {PATTERN("PK\3\4"), {CONTENT_ZIP, "a zip archive"}},
    {PATTERN("\x1f\x8b"), {CONTENT_OTHER, "gzip data; unpack it once"}},
    {PATTERN("\3757zXZ"), {CONTENT_OTHER, "an xz archive"}},
    {PATTERN("BZh"), {CONTENT_OTHER, "a bzip2 archive"}},
    {PATTERN("\x93NUMPY"), {CONTENT_OTHER, "a .npy array"}},
    {PATTERN("\x80\2}"), {CONTENT_OTHER, "a Python pickle"}},
    {PATTERN("\x89HDF"), {CONTENT_OTHER, "an HDF5 file"}},
};

/* In either case, and after any byte-order mark and blanks. */
static const struct {
    const char *start, *name;
} text_formats[] = {
    {"<!doctype html", "HTML, such as a saved web page"},
    {"<html", "HTML, such as a saved web page"},
    {"<head>", "HTML, such as a saved web page"},
    {"<!--", "HTML, such as a saved web page"},
    {"<?xml", "XML, such as a server's error page"},
    {"version https://git-lfs", "a Git LFS pointer; run git lfs pull"},
};

static bool matches(const char *head, const char *pattern, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        if (pattern[i] != '.' && pattern[i] != head[i])
            return false;
    return true;
}

signature signature_of(const void *head, int64_t size)
{
    if (size == 0)
        return (signature){CONTENT_OTHER, "an empty file"};
    for (int64_t i = 0; i < COUNT_OF(binary_formats); i++)
        if (size >= binary_formats[i].length &&
            matches(head, binary_formats[i].pattern, binary_formats[i].length))
            return binary_formats[i].signature;
    if (size >= DICOM_PREAMBLE + 4 && memcmp((const char *)head + DICOM_PREAMBLE, "DICM", 4) == 0)
        return (signature){CONTENT_OTHER, "a DICOM file; convert its series with dcm2niix"};
    const int64_t mark = size >= 3 && memcmp(head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    const slice text = slice_trim((slice){(const char *)head + mark, size - mark});
    for (int64_t i = 0; i < COUNT_OF(text_formats); i++) {
        const size_t length = strlen(text_formats[i].start);
        if (text.length >= (int64_t)length &&
            strncasecmp(text.start, text_formats[i].start, length) == 0)
            return (signature){CONTENT_OTHER, text_formats[i].name};
    }
    return (signature){CONTENT_UNKNOWN, NULL};
}
