/* The roofs of code that uses no vector instructions. */
#include "cpu/ref/ref.h"

void br_ref_probe_memory(const br_memory_probe *probe, uint32_t *sink)
{
    volatile uint64_t *words = probe->buffer; /* volatile, or the loops would become memcpy */
    const int64_t count = probe->bytes / (int64_t)sizeof *words;
    uint64_t digest = 0;
    for (int64_t pass = 0; pass < probe->passes; pass++) {
        if (probe->access == BR_READ)
            for (int64_t i = 0; i < count / 2; i++)
                digest ^= words[i] ^ words[count / 2 + i];
        else if (probe->access == BR_WRITE)
            for (int64_t i = 0; i < count; i++)
                words[i] = (uint64_t)i;
        else
            for (int64_t i = 0; i < count / 2; i++)
                words[count / 2 + i] = words[i];
    }
    *sink = (uint32_t)(digest ^ digest >> 32);
}

double br_ref_probe_arithmetic(int64_t rounds, float *sink)
{
    enum { CHAINS = 12 };
    float values[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        values[i] = (float)i;
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            values[i] = values[i] * 0.75f + 0.3f;
    }
    *sink = 0;
    for (int i = 0; i < CHAINS; i++)
        *sink += values[i];
    return 2.0 * CHAINS * (double)rounds;
}
