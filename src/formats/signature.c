#include "formats/signature.h"

#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/text.h"

enum { DICOM_PREAMBLE = 128 };

#define NEVER_LOADED ", which pleat never loads, since a pickle can run any code; "
#define TORCH_PICKLE                                                                           \
    "a PyTorch pickle (.pth)" NEVER_LOADED "convert weights with safetensors.torch.save_file(" \
    "torch.load(FILE, weights_only=True), 'model.safetensors'), a whole network with "         \
    "torch.onnx.export, or images with numpy.savez"
#define PYTHON_PICKLE                                                                        \
    "a Python pickle" NEVER_LOADED "for CIFAR, download the binary version, such as "        \
    "cifar-10-binary.tar.gz; save other images and labels with numpy.savez, and weights as " \
    "safetensors"

/* In a pattern, '.' stands for any byte. */
#define PATTERN(bytes) bytes, sizeof(bytes) - 1
static const struct {
    const char *pattern;
    int64_t length;
    signature signature;
} binary_formats[] = {
    {PATTERN("\x89PNG"), {CONTENT_PNG, "a PNG image"}},
    {PATTERN("\xff\xd8\xff"), {CONTENT_JPEG, "a JPEG image"}},
    {PATTERN("BM....\0\0\0\0"), {CONTENT_BMP, "a BMP image"}},
    {PATTERN("GIF8.a"), {CONTENT_GIF, "a GIF image"}},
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
    {PATTERN("RIFF....WEBP"), {CONTENT_WEBP, "a WebP image"}},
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
    {PATTERN("\x80\2\x8a\x0a\x6c\xfc\x9c\x46"), {CONTENT_PICKLE, TORCH_PICKLE}},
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

/* From protocol 2 on it starts with its version, and then a frame, a container or a class. */
static bool is_pickle(const uint8_t *head, int64_t size)
{
    return size >= 3 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 && head[2] != 0 &&
           strchr(head[1] >= 4 ? "\x95" : "}](c", head[2]);
}

/* torch.save writes a zip archive whose first member is NAME/data.pkl. */
static bool is_torch_archive(const uint8_t *head, int64_t size)
{
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    static const char ending[] = "/data.pkl";
    const int64_t length = sizeof ending - 1;
    if (size < NAME_AT || memcmp(head, "PK\3\4", 4) != 0)
        return false;
    const int64_t end = NAME_AT + (head[NAME_LENGTH_AT] | head[NAME_LENGTH_AT + 1] << 8);
    return end <= size && memcmp(head + end - length, ending, (size_t)length) == 0;
}

signature signature_of(const void *head, int64_t size)
{
    if (size == 0)
        return (signature){CONTENT_OTHER, "an empty file"};
    if (is_pickle(head, size))
        return (signature){CONTENT_PICKLE, PYTHON_PICKLE};
    if (is_torch_archive(head, size))
        return (signature){CONTENT_PICKLE, TORCH_PICKLE};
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
