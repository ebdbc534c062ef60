/* How torch.save pickles a tensor: as a call that makes a view of a storage in the archive. */
#ifndef BR_IO_PT_TENSOR_H
#define BR_IO_PT_TENSOR_H

#include "io/pickle.h"

enum { BR_MAX_PT_RANK = 8 };

#define BR_REBUILD_TENSOR "_rebuild_tensor_v2" /* in torch._utils */

typedef enum br_pt_type {
    BR_PT_INT64,
    BR_PT_INT32,
    BR_PT_INT16,
    BR_PT_INT8,
    BR_PT_UINT8,
    BR_PT_FLOAT64,
    BR_PT_FLOAT32,
    BR_PT_TYPE_COUNT
} br_pt_type;

extern const struct br_pt_type_info {
    const char *storage; /* in torch */
    int bytes;
} br_pt_types[BR_PT_TYPE_COUNT];

/* The offset and the strides count elements, and stay inside the storage. */
typedef struct br_pt_tensor {
    br_pt_type type;
    const char *storage; /* its key, which the pickle owns */
    int64_t storage_count, offset, count;
    int rank;
    int64_t shape[BR_MAX_PT_RANK], strides[BR_MAX_PT_RANK];
} br_pt_tensor;

/* Whether a pickle of tensors may refer to it. */
bool br_is_pt_name(const char *name);

/* -1 for a value that is no tensor. */
int64_t br_pt_rank(const br_pickled *value);

static inline bool br_is_pt_tensor(const br_pickled *value)
{
    return br_pt_rank(value) >= 0;
}

bitroof_status br_as_pt_tensor(const br_pickled *value, br_pt_tensor *tensor, br_error *error);

#endif
