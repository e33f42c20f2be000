#include "formats/image.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/codec.h"
#include "formats/signature.h"

enum { HEAD_SIZE = 64 };

static bool ends_with(int fd, const char *ending, int64_t length)
{
    char tail[8];
    const off_t size = lseek(fd, 0, SEEK_END);
    const bool found = size >= length && pread(fd, tail, (size_t)length, size - length) == length &&
                       memcmp(tail, ending, (size_t)length) == 0;
    lseek(fd, 0, SEEK_SET);
    return found;
}

static pleat_status read_opened(image_job *job, pleat_error *error)
{
    const int fd = fileno(job->file);
    uint8_t head[HEAD_SIZE];
    const int64_t size = pread(fd, head, sizeof head, 0);
    if (size < 0)
        return FAIL_ERRNO(error, errno, "read", job->path);
    const signature found = signature_of(head, size);
    if (found.kind != CONTENT_PNG && found.kind != CONTENT_JPEG)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: not a PNG or JPEG image%s%s", job->path,
                    found.name ? "; it looks like " : "", found.name ? found.name : "");

    /* Another ending means truncation, or data that a camera appended. Only decoding tells. */
    const bool png = found.kind == CONTENT_PNG;
    if (job->header_only)
        job->header_only =
            png ? ends_with(fd, "IEND\xae\x42\x60\x82", 8) : ends_with(fd, "\xff\xd9", 2);
    TRY(png ? decode_png(job, error) : decode_jpeg(job, error));
    return exif_turn_upright(job, error);
}

pleat_status image_read(const char *path, bool header_only, bool is_mask, decoded_image *image,
                        image_facts *facts, pleat_error *error)
{
    *image = (decoded_image){0};
    image_job job = {.file = fopen(path, "rbe"),
                     .path = path,
                     .header_only = header_only,
                     .is_mask = is_mask,
                     .facts.bits = 8,
                     .orientation = 1};
    if (!job.file)
        return FAIL_ERRNO(error, errno, "open", path);
    errno = 0;
    const pleat_status status = unless_out_of_memory(read_opened(&job, error), path, error);
    fclose(job.file);
    if (facts)
        *facts = job.facts;
    if (status == PLEAT_OK)
        *image = job.image;
    else
        free(job.image.pixels);
    return status;
}

pleat_status image_decode(const char *path, decoded_image *image, pleat_error *error)
{
    return image_read(path, false, false, image, NULL, error);
}

pleat_status image_probe(const char *path, tensor_shape *shape, pleat_error *error)
{
    decoded_image image;
    TRY(image_read(path, true, false, &image, NULL, error));
    free(image.pixels);
    *shape = image.shape;
    return PLEAT_OK;
}

bool is_image_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint8_t head[HEAD_SIZE];
    const content_kind kind = signature_of(head, max64(read(fd, head, sizeof head), 0)).kind;
    close(fd);
    return is_image_content(kind);
}

void image_read_ahead(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    posix_fadvise(fd, 0, 0, POSIX_FADV_WILLNEED);
    close(fd);
}
