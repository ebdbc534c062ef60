#include "cuda/gpu.h"

bitroof_status br_check_on_gpu(bitroof_context *context, const char *name, const void *pointer)
{
    if (!pointer)
        return BITROOF_OK;
    const br_gpu *gpu = context->state;
    struct cudaPointerAttributes attributes;
    BR_TRY_CUDA(context, cudaPointerGetAttributes(&attributes, pointer), "looking up a pointer");
    if (attributes.type == cudaMemoryTypeUnregistered)
        return br_invalid(&context->error, "%s: is in host memory, but the context is on %s", name,
                          context->device.id);
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != gpu->index)
        return br_invalid(&context->error, "%s: is on cuda:%d, but the context is on %s", name,
                          attributes.device, context->device.id);
    return BITROOF_OK;
}

int64_t br_cuda_available_bytes(bitroof_context *context)
{
    BR_ON_GPU(context);
    size_t free_bytes = 0, total_bytes = 0;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    return (int64_t)free_bytes;
}

bitroof_status br_cuda_allocate(bitroof_context *context, int64_t bytes, void **memory)
{
    BR_ON_GPU(context);
    *memory = NULL;
    return br_cuda_status(context, cudaMalloc(memory, (size_t)br_max(bytes, 1)),
                          "allocating GPU memory");
}

void br_cuda_release(bitroof_context *context, void *memory)
{
    BR_ON_GPU(context);
    cudaFree(memory);
}

bitroof_status br_cuda_copy(bitroof_context *context, void *to, const void *from, int64_t bytes)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    BR_TRY_CUDA(context,
                cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, gpu->site.stream),
                "copying");
    return br_cuda_status(context, cudaStreamSynchronize(gpu->site.stream), "running kernels");
}

bitroof_status br_cuda_fill(bitroof_context *context, void *to, int byte, int64_t bytes)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    return br_cuda_status(context, cudaMemsetAsync(to, byte, (size_t)bytes, gpu->site.stream),
                          "filling memory");
}

bitroof_status br_grow_scratch(bitroof_context *context, br_gpu_scratch *scratch, int64_t bytes,
                               void **memory)
{
    if (scratch->count == 0 || bytes > scratch->bytes) {
        const int64_t grown = br_max(bytes, br_max(2 * scratch->bytes, BR_MIB));
        BR_TRY(br_cuda_allocate(context, grown, &scratch->blocks[scratch->count]));
        scratch->bytes = grown;
        BR_TRY(br_cuda_fill(context, scratch->blocks[scratch->count++], 0, grown));
    }
    *memory = scratch->blocks[scratch->count - 1];
    return BITROOF_OK;
}

void br_free_scratch(br_gpu_scratch *scratch)
{
    while (scratch->count > 0)
        cudaFree(scratch->blocks[--scratch->count]);
}
