/* Which files of a model's folder make up its checkpoint. */
#ifndef BR_CHECKPOINT_MODEL_FOLDER_H
#define BR_CHECKPOINT_MODEL_FOLDER_H

#include "checkpoint/checkpoint.h"
#include "io/folder.h"

/* Reads the config and the index of the folder at checkpoint->path, and opens the shards. */
bitroof_status br_open_model_folder(br_checkpoint *checkpoint, br_error *error);

/* Fails if the index names a tensor that no shard has. */
bitroof_status br_check_index(const br_checkpoint *checkpoint, br_error *error);

/* Whether a name in the folder is that of a shard or of the index. */
bool br_is_checkpoint_file(const br_checkpoint *checkpoint, const char *name);

/* Whether a loader would read a file or a folder of this name as a part of the model. */
bool br_names_model_file(const char *name);

/* Whether a name is that of a file in which another tool describes its quantization. */
bool br_names_quantization_file(const char *name);

/* Whether an item of the input that is not its checkpoint belongs in the output too. */
bool br_is_companion(const br_folder_item *item);

#endif
