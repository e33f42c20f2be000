/* What libpleat needs of MPI, in plain types. libpleat-mpi provides it, so that libpleat links no
 * MPI. This is private to the two libraries, which must be of one version. */
#pragma once

#include <pleat/core.h>
#include <stdbool.h>

/* Holds an MPI_Comm, an MPI_Request or an MPI_File. */
typedef struct {
    void *bits;
} transport_handle;

/* SUM_BF16 takes each sum of two in fp32, and rounds it. */
typedef enum { SUM_BF16, SUM_FLOATS, SUM_DOUBLES, SUM_INT64, MAX_INT64 } reduction;

/* The colour that groups the ranks that share memory. */
#define SAME_NODE (-1)

typedef struct {
    const char *version; /* PLEAT_VERSION */
    /* Keeps the ranks' order. */
    transport_handle (*split)(transport_handle group, int color, int *rank, int *size);
    void (*release)(transport_handle group);

    /* These start a transfer, and return its request. */
    transport_handle (*send)(transport_handle group, const void *bytes, int size, int to, int tag);
    transport_handle (*receive)(transport_handle group, void *bytes, int size, int from, int tag);
    transport_handle (*broadcast)(transport_handle group, void *bytes, int size, int root);
    transport_handle (*all_reduce)(transport_handle group, void *values, int count, reduction how);
    bool (*has_ended)(transport_handle *request);

    /* MPI-IO on a file that exists. On failure the message is the cause alone. */
    pleat_status (*open)(transport_handle group, const char *path, transport_handle *file,
                         pleat_error *error);
    pleat_status (*write)(transport_handle file, int64_t offset, const void *bytes, int size,
                          pleat_error *error);
    pleat_status (*close)(transport_handle file, pleat_error *error);
} transport;

/* pleat_context_create, on all ranks of `group`. Not for users: see <pleat/mpi.h>. */
PLEAT_API pleat_status pleat_private_context_create(const transport *via, transport_handle group,
                                                    const pleat_context_options *options,
                                                    pleat_context **context, pleat_error *error);
