/* The CUDA back end is a module of its own, so that bitroof loads and runs without NVIDIA's
 * libraries. This is all that the library knows of it. */
#ifndef BR_CUDA_MODULE_H
#define BR_CUDA_MODULE_H

#include "core/backend.h"

#define BR_CUDA_MODULE_FILE "libbitroof_cuda.so"
#define BR_CUDA_MODULE_ENTRY "bitroof_cuda_backend"

/* The back end's interface is private and changes, so the versions must be equal. NULL if not. */
typedef const br_backend *br_module_entry(const char *version);

#endif
