/* The flags that say which layers to look at. */
#ifndef BR_CLI_SHAPES_H
#define BR_CLI_SHAPES_H

#include "cli/aliases.h"
#include "io/model_config.h"
#include "report/notes.h"

extern const br_flag br_shape_flags[];
extern const br_alias br_shape_aliases[];

/* Lists, as the flags spell them. NULL makes the flag required. */
typedef struct br_shape_defaults {
    const char *model_m, *m, *k, *n;
} br_shape_defaults;

/* Layers come in the order of --M, so each token count's are together. Free them even after a
 * failure. */
bitroof_status br_select_layers(const br_arguments *arguments, const br_shape_defaults *defaults,
                                br_layers *layers);

/* What a list of layers does not say about their model. */
typedef struct br_chosen_model {
    br_deployment deployment;
    br_model_config config; /* all zeros without --model */
    br_notes caveats;       /* what was assumed or left out in reading it */
} br_chosen_model;

/* The same, for a command that has --tp and --fuse-layers. */
bitroof_status br_select_model_layers(const br_arguments *arguments,
                                      const br_shape_defaults *defaults, br_layers *layers,
                                      br_chosen_model *chosen);

/* --before auto: each layer has its own producer. */
bool br_follows_model(const br_arguments *arguments);

/* False where a flag leaves some layers out, so that their sum is not the model's. */
bool br_selects_all_layers(const br_arguments *arguments);

/* The last part of the path or name given to --model or --shapes, or NULL. */
const char *br_shapes_label(const br_arguments *arguments);

#endif
