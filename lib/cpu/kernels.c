#include "cpu/kernels.h"

#include "cpu/detect.h"

enum {
    AVX2 = BR_CPU_AVX2,
    AVX512 = AVX2 | BR_CPU_AVX512,
    AVX512_BF16 = AVX512 | BR_CPU_AVX512_BF16,
    AVX512_VBMI = AVX512_BF16 | BR_CPU_AVX512_VBMI,
    AVX512_VNNI = AVX512 | BR_CPU_AVX512_VNNI
};

/* ref/install.c defines the first, and kernels/install.c one more each time that it is compiled. */
typedef void installer(br_kernels *, unsigned features);
installer br_install_reference, br_install_avx2, br_install_avx512, br_install_avx512_bf16,
    br_install_avx512_vbmi, br_install_neon;
installer br_install_avx2_int16, br_install_avx512_int16, br_install_avx512_vnni,
    br_install_neon_int16, br_install_neon_dot;

/* From the plainest to the best. */
static const struct {
    const char *isa;
    unsigned needs;
    installer *install;
} builds[] = {
    {"scalar", 0, br_install_reference},
#if defined(__x86_64__) && !defined(BR_WITHOUT_AVX2)
    {"avx2", AVX2, br_install_avx2},
    {"avx2", AVX2, br_install_avx2_int16},
#endif
#if defined(__x86_64__) && !defined(BR_WITHOUT_AVX512)
    {"avx512", AVX512, br_install_avx512},
    {"avx512", AVX512, br_install_avx512_int16},
    {"avx512", AVX512_VNNI, br_install_avx512_vnni},
    {"avx512", AVX512_BF16, br_install_avx512_bf16},
    {"avx512", AVX512_VBMI, br_install_avx512_vbmi},
#elif defined(__aarch64__)
    {"neon", BR_CPU_NEON, br_install_neon},
    {"neon", BR_CPU_NEON, br_install_neon_int16},
    {"neon", BR_CPU_NEON | BR_CPU_NEON_DOT, br_install_neon_dot},
#endif
};

const char *br_select_kernels(unsigned features, br_kernels *kernels)
{
    const char *isa = NULL;
    for (int i = 0; i < BR_COUNT(builds); i++) {
        if ((features & builds[i].needs) == builds[i].needs) {
            builds[i].install(kernels, features);
            isa = builds[i].isa;
        }
    }
    return isa;
}

bool br_isa_features(bitroof_isa isa, const char **name, unsigned *needed, unsigned *allowed)
{
    static const struct {
        const char *name;
        unsigned needed, allowed;
    } caps[] = {
        [BITROOF_ISA_BEST] = {"best", 0, ~0u},
        [BITROOF_ISA_SCALAR] = {"scalar", 0, 0},
        [BITROOF_ISA_AVX2] = {"avx2", AVX2, AVX2 | BR_CPU_HABITS},
        [BITROOF_ISA_AVX512] = {"avx512", AVX512, ~0u},
        [BITROOF_ISA_NEON] = {"neon", BR_CPU_NEON, ~0u},
    };
    if ((unsigned)isa >= BR_COUNT(caps))
        return false;
    *name = caps[isa].name;
    *needed = caps[isa].needed;
    *allowed = caps[isa].allowed;
    return true;
}
