/* Memory probes. Every pass has blocks of its own, which start in order, so that the passes sweep
 * the buffer one after another, as a rotation does. */
#include "cuda/kernels/launch.cuh"

#ifdef __CUDACC__
__device__ static int64_t global_time_ns()
{
    int64_t time_ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
    return time_ns;
}
#endif

namespace
{

struct Probe {
    uint4 *buffer;
    int64_t count, blocks_per_pass; /* a copy's count is half of the buffer's */
    unsigned *sink;
};

template <br_access access, int vectors>
__global__ void __launch_bounds__(BLOCK_THREADS) probe_kernel(const Probe job)
{
    const int64_t first =
        (int64_t)(blockIdx.x % (unsigned)job.blocks_per_pass) * vectors * BLOCK_THREADS +
        threadIdx.x;
    uint4 data[vectors];
    unsigned digest = 0;
#pragma unroll
    for (int i = 0; i < vectors; i++) {
        const int64_t at = first + i * BLOCK_THREADS;
        /* This load leaves out L1, which would otherwise serve some of L2's passes. */
        data[i] = access != BR_WRITE && at < job.count ? __ldcg(job.buffer + at)
                                                       : make_uint4(i, 1, threadIdx.x, 3);
    }
#pragma unroll
    for (int i = 0; i < vectors; i++) {
        const int64_t at = first + i * BLOCK_THREADS;
        digest += data[i].x ^ data[i].y ^ data[i].z ^ data[i].w;
        if (access != BR_READ && at < job.count)
            job.buffer[access == BR_COPY ? job.count + at : at] = data[i];
    }
    if (access == BR_READ && digest == UNLIKELY_DIGEST)
        *job.sink = digest;
}

template <int vectors>
cudaError_t launch_variant(br_launch_site site, const br_memory_probe *probe, unsigned *sink)
{
    const int64_t count =
        probe->bytes / (int64_t)sizeof(uint4) / (probe->access == BR_COPY ? 2 : 1);
    const Probe job = {(uint4 *)probe->buffer, count, br_ceil_div(count, vectors * BLOCK_THREADS),
                       sink};
    const auto kernel = probe->access == BR_READ    ? probe_kernel<BR_READ, vectors>
                        : probe->access == BR_WRITE ? probe_kernel<BR_WRITE, vectors>
                                                    : probe_kernel<BR_COPY, vectors>;
    return launch(kernel, job.blocks_per_pass * probe->passes, BLOCK_THREADS, site, job);
}

/* Some GPUs' timers tick only once in a microsecond, so the count runs from tick to tick. */
__global__ void clock_kernel(float *clock_hz)
{
    constexpr int64_t SPAN_NS = 20000;
    const int64_t entered_ns = global_time_ns();
    int64_t start_ns, now_ns;
    while ((start_ns = global_time_ns()) == entered_ns) {
    }
    const int64_t start_cycles = clock64();
    while ((now_ns = global_time_ns()) - start_ns < SPAN_NS) {
    }
    if (threadIdx.x == 0)
        *clock_hz = 1e9f * (float)(clock64() - start_cycles) / (float)(now_ns - start_ns);
}

} // namespace

cudaError_t br_launch_clock(br_launch_site site, float *clock_hz)
{
    return launch(clock_kernel, 1, WARP, site, clock_hz);
}

cudaError_t br_launch_probe(br_launch_site site, const br_memory_probe *probe, unsigned *sink)
{
    switch (probe->variant) {
    case 0: return launch_variant<4>(site, probe, sink);
    case 1: return launch_variant<1>(site, probe, sink);
    case 2: return launch_variant<2>(site, probe, sink);
    default: return launch_variant<8>(site, probe, sink);
    }
}
