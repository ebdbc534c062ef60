# The CUDA module, built where nvcc is found.

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
    return()
endif()
# Machine code for Ampere, Ada and Hopper, and PTX for whatever comes later.
set(CMAKE_CUDA_ARCHITECTURES 80-real 89-real 90 CACHE STRING "The GPUs to compile for")
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.9)
    message(WARNING "The CUDA module needs nvcc 12.9 or newer, so it is left out")
    return()
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS lib/cuda/*.c lib/cuda/kernels/*.cu lib/core/*.c)
file(GLOB table_kernels CONFIGURE_DEPENDS lib/cuda/kernels/tables/*.cu)
add_library(cuda_tables OBJECT ${table_kernels})
add_library(bitroof_cuda MODULE ${cuda_sources} $<TARGET_OBJECTS:cuda_tables>)
target_include_directories(bitroof_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
set_target_properties(bitroof_cuda cuda_tables PROPERTIES POSITION_INDEPENDENT_CODE ON
                      CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
# The tables' kernels gain next to nothing from Ada's fp8 instructions, and Ada runs Ampere's code.
string(REPLACE "80-real;89-real" "80-real" table_architectures "${CMAKE_CUDA_ARCHITECTURES}")
set_target_properties(cuda_tables PROPERTIES CUDA_ARCHITECTURES "${table_architectures}")
set(cuda_options -fmad=false -Xptxas=--warn-on-spills -Xfatbin=-compress-all)
if(BITROOF_WERROR)
    list(APPEND cuda_options --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(bitroof_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
target_compile_options(cuda_tables PRIVATE ${cuda_options})
target_link_options(bitroof_cuda PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_libraries(bitroof_cuda PRIVATE ${CMAKE_DL_LIBS})
