/* A fit as it stands in a device file. docs/accuracy.md gives the format. */
#ifndef BR_PREDICT_FIT_JSON_H
#define BR_PREDICT_FIT_JSON_H

#include "io/json.h"
#include "predict/constants.h"

bitroof_status br_fit_from_json(const json_t *object, br_fit *fit, br_error *error);
json_t *br_fit_as_json(const br_fit *fit);

#endif
