/* A checkpoint that is open for reading: one safetensors file, or a model's folder of them. */
#ifndef BR_CHECKPOINT_CHECKPOINT_H
#define BR_CHECKPOINT_CHECKPOINT_H

#include "checkpoint/coding.h"

#define BR_CONFIG_NAME "config.json"
#define BR_SHARD_SUFFIX ".safetensors"
#define BR_INDEX_SUFFIX ".safetensors.index.json"

typedef enum br_action {
    BR_COPY_TENSOR,
    BR_QUANTIZE_TENSOR,
    BR_DEQUANTIZE_TENSOR,
    BR_DROP_TENSOR /* the scales of a layer that is dequantized */
} br_action;

/* A tensor of the input, and what becomes of it. */
typedef struct br_entry {
    const br_safetensors *file;
    const br_tensor *tensor;
    bool is_recorded; /* the metadata describes it */
    bool is_scale;
    struct br_entry *parts[BR_PART_COUNT]; /* itself, and the scales that the input has for it */

    br_action action;
    br_coding coding;   /* if it is recorded or converted. Its dtype is what dequantizing gives */
    bool changes_dtype; /* to one that the values did not have before they were quantized */
    const char *note;

    int64_t bytes_after;
    double sqnr_db, max_error; /* once it is quantized */
} br_entry;

typedef struct br_shard {
    char *name; /* within the folder */
    br_safetensors file;
    br_entry *entries; /* one for each of the file's tensors */
} br_shard;

typedef struct br_checkpoint {
    const char *path;
    bool is_folder;
    bool has_records;           /* bitroof quantize wrote it */
    bool has_quantization_file; /* such as hf_quant_config.json */
    int64_t shard_count, count;
    br_shard *shards;
    br_entry *entries, **by_name;
    char *index_name, *config_text; /* NULL where the folder has no such file */
    json_t *index, *config;
} br_checkpoint;

/* Close it even after a failure. */
bitroof_status br_open_checkpoint(const char *path, br_checkpoint *checkpoint, br_error *error);
void br_close_checkpoint(br_checkpoint *checkpoint);

/* The tensor called `name` and then `suffix`, in any shard, or NULL. */
br_entry *br_find_entry(const br_checkpoint *checkpoint, const char *name, const char *suffix);

/* Whether its dtype belongs to the family. */
bool br_holds_family(const br_entry *entry, br_family family);

/* Puts the file and the tensor before the message of a failure. */
bitroof_status br_blame_entry(const br_entry *entry, bitroof_status status, br_error *error);

#endif
