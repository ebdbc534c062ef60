/* The launchers of the producers' kernels. */
#ifndef BR_CUDA_KERNELS_PRODUCE_H
#define BR_CUDA_KERNELS_PRODUCE_H

#include "cuda/kernels/launchers.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Raises *amax to the output's, unless that is NULL. */
cudaError_t br_launch_produce(br_launch_site site, const br_production *job, float *amax);

/* Whether one kernel can produce and quantize. It reads an tensor scale, and chooses none. */
bool br_suits_produced_codes(const br_production *job, const br_operand *out);
cudaError_t br_launch_produced_codes(br_launch_site site, const br_production *job,
                                     const br_operand *out, const br_scale_rule *rule);

#ifdef __cplusplus
}
#endif

#endif
