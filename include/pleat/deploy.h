/* A trained classifier inside a program: frames as cameras and decoders give them, and embeddings.
 */
#ifndef PLEAT_DEPLOY_H
#define PLEAT_DEPLOY_H

#include <pleat/train.h>

/* An image's *embedding* is what the model's last dense or convolution layer reads, in CHW order.
 * If that layer is followed by pooling, it is the mean of each channel. This gives its number of
 * floats, or 0 if the network does not end in such a layer. */
PLEAT_API int64_t pleat_model_embedding_size(const pleat_model *model);

/* As pleat_predictor_create, for a predictor that can give embeddings too. */
PLEAT_API pleat_status pleat_predictor_create_for_embeddings(pleat_context *context,
                                                             const pleat_model *model,
                                                             int64_t batch,
                                                             pleat_predictor **predictor,
                                                             pleat_error *error);

/* As pleat_predict and pleat_predict_tensors, with the [images][size] embeddings from the same
 * pass. `logits` and `embeddings` may be NULL. */
PLEAT_API pleat_status pleat_predict_embeddings(pleat_predictor *predictor,
                                                const pleat_dataset *images, float *logits,
                                                float *embeddings, pleat_error *error);
PLEAT_API pleat_status pleat_predict_tensor_embeddings(pleat_predictor *predictor,
                                                       const pleat_tensor *inputs,
                                                       float *const *outputs, float *embeddings,
                                                       pleat_error *error);

/* The bytes of a pixel, in their order in memory. X is never read. A is alpha, not premultiplied,
 * and is dropped as a file's is: unless the drawing is in it alone. */
typedef enum pleat_frame_format {
    PLEAT_FRAME_RGB = 0,
    PLEAT_FRAME_BGR = 1, /* OpenCV's */
    PLEAT_FRAME_GREY = 2,
    PLEAT_FRAME_RGBA = 3,
    PLEAT_FRAME_BGRA = 4,
    PLEAT_FRAME_ARGB = 5,
    PLEAT_FRAME_ABGR = 6,
    PLEAT_FRAME_RGBX = 7,
    PLEAT_FRAME_BGRX = 8
} pleat_frame_format;

/* An upright image of any size, or a part of one. */
typedef struct pleat_frame {
    size_t size;
    const uint8_t *pixels; /* the top row's first */
    int64_t height, width;
    /* Bytes from a row to the one below it: negative if rows are stored from the bottom up, and 0
     * if they have no padding. */
    int64_t row_stride;
    int64_t format;        /* a pleat_frame_format */
    int64_t pixel_divisor; /* as in pleat_dataset_options */
} pleat_frame;

PLEAT_API void pleat_frame_init(pleat_frame *frame, size_t size);

/* Scales, crops and standardises the frame as the model's training did, and runs it. The results
 * are those of an image file with the same pixels, bit for bit. `logits` and `embedding` may be
 * NULL. Make the predictor for a batch of 1.
 *
 * On the CPU it allocates only in a thread's first call, and for a frame that is larger than any
 * before, or the first with alpha. Threads may make this call on one predictor at once, and then
 * take turns; with a predictor each, they run side by side. */
PLEAT_API pleat_status pleat_predict_frame(pleat_predictor *predictor, const pleat_frame *frame,
                                           float *logits, float *embedding, pleat_error *error);

#endif
