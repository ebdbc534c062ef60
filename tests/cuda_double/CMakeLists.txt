# The CUDA module's own sources over a test double of NVIDIA's libraries. It needs only their headers.

find_program(NVCC nvcc)
get_filename_component(nvcc_folder "${NVCC}" DIRECTORY)
find_path(CUDA_HEADERS cuda_fp4.h HINTS ${nvcc_folder}/../include)
if(NOT NVCC OR NOT CUDA_HEADERS)
    return()
endif()
file(STRINGS ${CUDA_HEADERS}/cublasLt.h has_128_scales REGEX MATRIX_SCALE_VEC128_32F)
if(NOT has_128_scales)
    return()
endif()
enable_language(CXX)

set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/lib/cuda/kernels/*.cu)
file(GLOB sources CONFIGURE_DEPENDS *.c ${root}/lib/cuda/*.c ${root}/lib/core/*.c)
add_library(cuda_double MODULE ${sources} ${kernels})
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++)
set_source_files_properties(threads.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_target_properties(cuda_double PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
target_include_directories(cuda_double SYSTEM PRIVATE ${CUDA_HEADERS})
target_precompile_headers(cuda_double PRIVATE
                          $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/device.h>)

# Without inlining, the kernels' instances share their parts, and compile several times as fast.
set(kernel_options -Og -ffp-contract=off -fno-strict-aliasing -fno-exceptions -Wno-psabi)
if(BITROOF_SANITIZE)
    list(APPEND kernel_options -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
endif()
target_compile_options(cuda_double PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${kernel_options}>")
target_link_options(cuda_double PRIVATE LINKER:--wrap=dlopen LINKER:--no-undefined)
target_link_libraries(cuda_double PRIVATE m ${CMAKE_DL_LIBS})
