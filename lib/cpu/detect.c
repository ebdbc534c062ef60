#include "cpu/detect.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct registers {
    unsigned eax, ebx, ecx, edx;
} registers;

static registers cpuid(unsigned leaf, unsigned subleaf)
{
    registers r = {0};
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* The register files that the operating system saves on a context switch. */
static unsigned saved_state(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static unsigned family(void)
{
    const unsigned signature = cpuid(1, 0).eax;
    return ((signature >> 8) & 0xF) + ((signature >> 20) & 0xFF);
}

static unsigned habits(void)
{
    enum { ZEN = 0x17, ZEN_5 = 0x1A };
    const unsigned amd_family = cpuid(0, 0).ebx == signature_AMD_ebx ? family() : 0;
    return (amd_family >= ZEN ? BR_CPU_FAST_SUBNORMALS : 0) |
           (amd_family >= ZEN_5 ? BR_CPU_DEEP_L1_QUEUE : 0);
}

unsigned br_cpu_features(void)
{
    enum { YMM_STATE = 0x6, ZMM_STATE = 0xE6 };
    const registers extended = cpuid(7, 0);
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
        !has_all(saved_state(), YMM_STATE) || !has_all(extended.ebx, bit_AVX2))
        return 0;
    const unsigned features = BR_CPU_AVX2 | habits();
    if (!has_all(saved_state(), ZMM_STATE) ||
        !has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        return features;
    const bool bf16 = extended.eax >= 1 && has_all(cpuid(7, 1).eax, bit_AVX512BF16);
    return features | BR_CPU_AVX512 | (bf16 ? BR_CPU_AVX512_BF16 : 0) |
           (has_all(extended.ecx, bit_AVX512VBMI) ? BR_CPU_AVX512_VBMI : 0) |
           (has_all(extended.ecx, bit_AVX512VNNI) ? BR_CPU_AVX512_VNNI : 0);
}

void br_cpu_name(char *name, size_t size)
{
    const registers parts[] = {cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0)};
    char brand[sizeof parts + 1] = {0};
    memcpy(brand, parts, sizeof parts);
    for (size_t end = strlen(brand); end > 0 && brand[end - 1] == ' '; end--)
        brand[end - 1] = '\0';
    /* Hypervisors give several generations one brand, so the signature is part of the name. */
    const unsigned signature = cpuid(1, 0).eax;
    snprintf(name, size, "%s (family %u, model %u)", brand + strspn(brand, " "), family(),
             ((signature >> 4) & 0xF) | ((signature >> 12) & 0xF0));
}

#else
#include <sys/auxv.h>
#include <sys/utsname.h>

unsigned br_cpu_features(void)
{
#if defined(__aarch64__)
    return BR_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? BR_CPU_NEON_DOT : 0);
#else
    return 0;
#endif
}

void br_cpu_name(char *name, size_t size)
{
    struct utsname system = {0};
    char model[32] = "unknown";
    uname(&system);
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "re");
    if (file && fgets(model, sizeof model, file))
        model[strcspn(model, "\n")] = '\0';
    if (file)
        fclose(file);
    snprintf(name, size, "%.32s CPU (model %s)", system.machine, model);
}
#endif
