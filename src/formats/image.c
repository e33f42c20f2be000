#include "formats/image.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "formats/codec.h"

enum { HEAD_SIZE = 256 };

/* A whole file of some formats has an `ending`. Another means truncation, or data that a camera
 * appended, and only decoding tells which. */
static const struct {
    pleat_status (*decode)(image_job *job, pleat_error *error);
    const char *ending;
} codecs[] = {[CONTENT_PNG] = {decode_png, "IEND\xae\x42\x60\x82"},
              [CONTENT_JPEG] = {decode_jpeg, "\xff\xd9"},
              [CONTENT_BMP] = {decode_bmp, NULL},
              [CONTENT_GIF] = {decode_gif, NULL},
              [CONTENT_WEBP] = {decode_webp, NULL}};

static bool ends_with(const image_job *job, const char *ending)
{
    char tail[8];
    const int64_t length = (int64_t)strlen(ending);
    return job->file->size >= length &&
           opened_file_read(job->file, job->file->size - length, tail, length, NULL) == PLEAT_OK &&
           memcmp(tail, ending, (size_t)length) == 0;
}

signature signature_of_opened(const opened_file *file)
{
    return signature_of(file->ends, min64(file->size, HEAD_SIZE));
}

static pleat_status read_opened(image_job *job, pleat_error *error)
{
    const signature found = signature_of_opened(job->file);
    if (!is_picture_content(found.kind))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: not a " IMAGE_FORMATS " image%s%s", job->path,
                    found.name ? "; it looks like " : "", found.name ? found.name : "");
    if (job->header_only && codecs[found.kind].ending)
        job->header_only = ends_with(job, codecs[found.kind].ending);
    TRY(codecs[found.kind].decode(job, error));
    return exif_turn_upright(job, error);
}

pleat_status image_read_open(const opened_file *file, bool header_only, bool is_mask,
                             decoded_image *image, image_facts *facts, pleat_error *error)
{
    *image = (decoded_image){0};
    image_job job = {.file = file,
                     .path = file->path,
                     .header_only = header_only,
                     .is_mask = is_mask,
                     .facts.bits = 8,
                     .orientation = 1};
    errno = 0;
    const pleat_status status = unless_out_of_memory(read_opened(&job, error), file->path, error);
    if (facts)
        *facts = job.facts;
    if (status == PLEAT_OK)
        *image = job.image;
    else
        free(job.image.pixels);
    return status;
}

pleat_status image_read(const char *path, bool header_only, bool is_mask, decoded_image *image,
                        image_facts *facts, pleat_error *error)
{
    *image = (decoded_image){0};
    opened_file file;
    TRY(opened_file_open(path, &file, error));
    const pleat_status status = image_read_open(&file, header_only, is_mask, image, facts, error);
    opened_file_close(&file);
    return status;
}

pleat_status image_decode(const char *path, decoded_image *image, pleat_error *error)
{
    return image_read(path, false, false, image, NULL, error);
}

content_kind content_of_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return CONTENT_UNKNOWN;
    uint8_t head[HEAD_SIZE];
    const content_kind kind = signature_of(head, max64(read(fd, head, sizeof head), 0)).kind;
    close(fd);
    return kind;
}

void image_read_ahead(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    posix_fadvise(fd, 0, 0, POSIX_FADV_WILLNEED);
    close(fd);
}
