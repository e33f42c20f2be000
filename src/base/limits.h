/* What pleat accepts of files and models. docs/limits.md lists these for users. A limit may be
 * raised but never lowered, since what one release saves every later one must open. */
#pragma once

#include "base/arith.h"

#define GIB ((int64_t)1 << 30)

/* Files that are held in memory whole, once unpacked. Gzip does not state the size of its content,
 * so a bomb is told by how far it has expanded after its first bytes. */
#define MAX_LOADED_BYTES (64 * GIB)
#define MAX_GZIP_RATIO 500
#define GZIP_RATIO_FREE_BYTES (64 * MIB)

/* Data sets. Arrays have up to PLEAT_MAX_RANK axes. */
#define MAX_NPY_HEADER 10000 /* NumPy's own limit */
#define MAX_CSV_COLUMNS (1 << 22)
#define MAX_LABEL_BYTES 255
#define MAX_CLASSES (1 << 20)
#define MAX_CLASS_LIST_BYTES (64 * MIB)
#define MAX_IMAGE_PIXELS ((int64_t)1 << 27) /* 805 MB as 16-bit RGB */
#define MAX_PNG_SIDE 1000000
#define MAX_JPEG_SCANS 500 /* each costs a pass over the whole image */

/* Graphs and their descriptions. */
#define MAX_NODES 4096 /* with the input */
#define MAX_INPUTS 64
#define MAX_NAME 96 /* with the terminator */
#define MAX_INPUT_CHANNELS (1 << 20)
#define MAX_DESCRIPTION_BYTES MIB
#define MAX_DESCRIPTION_LINE 8192

/* safetensors, and the JSON in it. */
#define MAX_SAFETENSORS_HEADER 100000000 /* the format's own limit */
#define MAX_TENSORS (1 << 17)
#define MAX_JSON_DEPTH 32
#define MAX_JSON_VALUES (1 << 21)

/* ONNX. */
#define MAX_ONNX_BYTES ((int64_t)INT32_MAX) /* protobuf's own limit */
#define MAX_ONNX_NODES (1 << 16)
#define MAX_ONNX_FIELDS (1 << 21)
#define MAX_FOLDED_NUMBERS (64 * MIB)
