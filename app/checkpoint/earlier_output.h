/* Telling an earlier output by converting the input again and comparing the bytes. No mark in a
 * file could show as much: a fine-tuned model has its parent's names, shapes and metadata. */
#ifndef BR_CHECKPOINT_EARLIER_OUTPUT_H
#define BR_CHECKPOINT_EARLIER_OUTPUT_H

#include "checkpoint/stream.h"

/* BITROOF_INVALID_ARGUMENT unless the job's command, with some format and selection, turns its
 * input into exactly the tensors of `old`. */
bitroof_status br_match_earlier_output(br_stream *stream, const br_checkpoint *old);

#endif
