/* How a quantized matrix is stored: as up to three tensors, and a record in the metadata.
 * docs/checkpoints.md defines both, and files that were written must stay readable. */
#ifndef BR_CHECKPOINT_CODING_H
#define BR_CHECKPOINT_CODING_H

#include "catalog/formats.h"
#include "io/safetensors.h"

typedef struct br_coding {
    br_scheme scheme;
    int64_t rows, cols;
    bitroof_format dtype; /* of the values before they were quantized */
} br_coding;

typedef enum br_part { BR_CODES, BR_SCALES, BR_TENSOR_SCALE, BR_PART_COUNT } br_part;

/* What each part adds to the matrix's name. */
extern const char *const br_part_suffixes[BR_PART_COUNT];

int br_count_parts(const br_scheme *scheme);

/* Without a name or an offset. */
br_tensor br_describe_part(const br_coding *coding, br_part part);

bitroof_status br_parse_record(const json_t *record, br_coding *coding, br_error *error);

/* The object of a file's records by tensor name, or NULL for a file that bitroof did not quantize.
 * The caller releases it. */
bitroof_status br_load_records(const json_t *metadata, json_t **records, br_error *error);

/* Adds a member to the text of such an object, which has no braces yet. A tree of them all would
 * take a kilobyte for each. */
void br_append_record(GString *members, const char *name, const br_coding *coding);

/* Replaces the records in the metadata with these members. NULL removes them. */
void br_store_records(json_t *metadata, const char *members);

#endif
