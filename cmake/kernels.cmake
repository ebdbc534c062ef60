# Compiles lib/cpu/kernels once for each instruction set, into ${kernel_objects}. Nothing else gets
# these compiler flags, so the binary runs on any CPU of its architecture.

file(GLOB all_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/cpu/kernels/*.c)
file(GLOB gemm_kernels ${PROJECT_SOURCE_DIR}/lib/cpu/kernels/gemm_*.c
                       ${PROJECT_SOURCE_DIR}/lib/cpu/kernels/install.c)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(kernel_builds avx2 avx2_int16 avx512 avx512_int16 avx512_vnni avx512_bf16 avx512_vbmi)
    # GCC's generic tuning splits unaligned 32-byte accesses for the sake of CPUs without AVX2.
    set(tuning -mtune=haswell)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(kernel_builds neon neon_int16 neon_dot)
endif()

# Each family of x86 builds is complete without the other.
if(BITROOF_NATIVE AND "avx512" IN_LIST kernel_builds)
    file(STRINGS /proc/cpuinfo has_avx512 REGEX "avx512vl" LIMIT_COUNT 1)
    set(unneeded avx512)
    if(has_avx512)
        set(unneeded avx2)
    endif()
    list(FILTER kernel_builds EXCLUDE REGEX ${unneeded})
    string(TOUPPER BR_WITHOUT_${unneeded} macro)
    set_source_files_properties(lib/cpu/kernels.c PROPERTIES COMPILE_DEFINITIONS ${macro})
endif()

set(neon_sources ${all_kernels})
set(neon_macros BR_SIMD_NEON)

set(avx2_sources ${all_kernels})
set(avx2_macros BR_SIMD_AVX2)
set(avx2_flags -mavx2 -mfma -mf16c)

set(avx512_sources ${all_kernels})
set(avx512_macros BR_SIMD_AVX512)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# The other builds hold GEMM for one more kind of word.
macro(extend_build build base macros flags)
    set(${build}_sources ${gemm_kernels})
    set(${build}_macros ${${base}_macros} ${macros})
    set(${build}_flags ${${base}_flags} ${flags})
endmacro()
extend_build(avx2_int16 avx2 BR_WORDS_INT16 "")
extend_build(avx512_int16 avx512 BR_WORDS_INT16 "")
extend_build(avx512_vnni avx512 BR_WORDS_INT8 -mavx512vnni)
extend_build(avx512_bf16 avx512 BR_SIMD_BF16 -mavx512bf16)
extend_build(avx512_vbmi avx512_bf16 BR_SIMD_VBMI -mavx512vbmi)
extend_build(neon_int16 neon BR_WORDS_INT16 "")
extend_build(neon_dot neon BR_WORDS_INT8 -march=armv8.2-a+dotprod)

# Sanitized code grows so much that inlining every template would take minutes to compile.
set(plain_templates "BR_INLINE=static inline" "BR_UNROLL=")

# Sanitized probes would make each calibration in the tests ten times as long.
if(BITROOF_SANITIZE)
    set_source_files_properties(lib/cpu/kernels/probe.c lib/cpu/kernels/gemm_probe.c PROPERTIES
                                COMPILE_OPTIONS "-O2;-fno-sanitize=all;-UBR_INLINE;-UBR_UNROLL")
endif()

function(add_kernel_build target build)
    add_library(${target} OBJECT ${${build}_sources})
    target_compile_definitions(${target} PRIVATE BR_BUILD=${build} ${${build}_macros})
    if(BITROOF_SANITIZE)
        target_compile_definitions(${target} PRIVATE ${plain_templates})
    endif()
endfunction()

foreach(build ${kernel_builds})
    add_kernel_build(kernels_${build} ${build})
    target_compile_options(kernels_${build} PRIVATE ${${build}_flags} ${tuning})
    # These add no line that the others lack, so clang-tidy need not read them.
    if(build MATCHES "^avx512_(int16|bf16)$")
        set_target_properties(kernels_${build} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
    list(APPEND kernel_objects $<TARGET_OBJECTS:kernels_${build}>)
endforeach()
