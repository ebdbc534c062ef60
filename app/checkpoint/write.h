/* Writing the output of a job whose plan is made. */
#ifndef BR_CHECKPOINT_WRITE_H
#define BR_CHECKPOINT_WRITE_H

#include "checkpoint/stream.h"

/* Also adds the tensors that it wrote to `weight_map`, unless that is NULL. */
bitroof_status br_write_shard(br_stream *stream, const br_shard *shard, const char *path,
                              json_t *weight_map);

/* The shards, the index, the config and the other files of a model's folder. `dropped` is as
 * br_check_destination left it. */
bitroof_status br_write_folder(br_stream *stream, GHashTable *dropped);

/* A lone file. If it holds weights of the model in its folder, it also marks that one's config. */
bitroof_status br_write_file(br_stream *stream);

#endif
