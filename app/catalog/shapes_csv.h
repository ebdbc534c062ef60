#ifndef BR_CATALOG_SHAPES_CSV_H
#define BR_CATALOG_SHAPES_CSV_H

#include "catalog/shape.h"

/* Reads the columns K and N, and M, name and count where the file has them. Without a column M,
 * each layer's M is 0. `with_inputs` adds the columns before and shares_input. */
bitroof_status br_read_shapes_csv(const char *path, bool with_inputs, br_layers *layers,
                                  br_error *error);

#endif
