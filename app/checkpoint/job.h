/* One run of quantize or dequantize: a plan is made for the open checkpoint, and then written. */
#ifndef BR_CHECKPOINT_JOB_H
#define BR_CHECKPOINT_JOB_H

#include "checkpoint/selection.h"

typedef struct br_job {
    const char *out;
    br_selection selection;
    bool quantizes;
    bool is_forced;          /* OUT may be replaced whatever it holds */
    const br_scheme *scheme; /* to quantize to, or that of unrecorded U8 tensors, or NULL */
    bitroof_format dtype;    /* to dequantize to, or 0 for each tensor's own */
    bitroof_context *context;
    br_warning *warn;
    bool (*keep_going)(void *user, double share_done);
    void *user;
    br_error *error;

    br_checkpoint in;
    char *config_text; /* the output's config.json, or NULL where it does not change */
} br_job;

/* Each sets the action of every entry. Nothing is written yet. */
bitroof_status br_plan_quantizing(br_job *job);
bitroof_status br_plan_dequantizing(br_job *job);

/* Writes the output whole or not at all, and completes the entries. */
bitroof_status br_write_checkpoint(br_job *job);

void br_close_job(br_job *job);

#endif
