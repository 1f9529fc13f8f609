# Finds the CUDA runtime, NCCL and nvcc in a toolkit, the system's folders, a conda environment or pip's wheels.
# CMake's own FindCUDAToolkit needs nvcc and unversioned library names, which wheels lack.
# Sets cuda_include_dirs, or cuda_lacks to the reason why the back end cannot be built.
include(CheckCSourceCompiles)
include(CheckLanguage)

execute_process(COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
                OUTPUT_VARIABLE wheel_folders ERROR_QUIET)
set(wheels)
foreach(folder ${wheel_folders})
  file(GLOB unified ${folder}/cu[0-9][0-9])
  list(APPEND wheels ${unified} ${folder}/cuda_runtime ${folder}/cuda_nvcc ${folder}/nvtx ${folder}/nccl)
endforeach()

# What the user names comes first, then the system's folders, then the wheels.
set(named ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} $ENV{CONDA_PREFIX})
if(CMAKE_CUDA_COMPILER)
  get_filename_component(toolkit ${CMAKE_CUDA_COMPILER}/../.. ABSOLUTE)
  list(PREPEND named ${toolkit})
endif()
list(APPEND named /usr/local/cuda /opt/cuda)
set(targets targets/${CMAKE_SYSTEM_PROCESSOR}-linux targets/sbsa-linux)
list(TRANSFORM targets APPEND /include OUTPUT_VARIABLE include_suffixes)
list(TRANSFORM targets APPEND /lib OUTPUT_VARIABLE lib_suffixes)
set(in_include PATHS ${wheels} PATH_SUFFIXES include ${include_suffixes})
set(in_lib PATHS ${wheels} PATH_SUFFIXES lib64 lib ${lib_suffixes})

find_path(COLLREPLAY_CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${named} ${in_include})
if(NOT COLLREPLAY_CUDA_INCLUDE_DIR)
  set(cuda_lacks "CUDA's headers were not found (set CUDA_HOME)")
  return()
endif()
file(STRINGS ${COLLREPLAY_CUDA_INCLUDE_DIR}/cuda_runtime_api.h line REGEX "^#define +CUDART_VERSION +[0-9]+")
string(REGEX MATCH "[0-9]+" cuda_version "${line}")
if(NOT cuda_version GREATER_EQUAL 12000)
  set(cuda_lacks "${COLLREPLAY_CUDA_INCLUDE_DIR} is older than CUDA 12 (set CUDA_HOME)")
  return()
endif()
math(EXPR cuda_major "${cuda_version} / 1000")
set(COLLREPLAY_CUDA_MAJOR ${cuda_major} CACHE INTERNAL "The runtime is libcudart.so.MAJOR")

get_filename_component(cuda_root ${COLLREPLAY_CUDA_INCLUDE_DIR} DIRECTORY)
list(PREPEND named ${cuda_root})
set(nccl_named ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{NCCL_HOME} ${named})
find_library(COLLREPLAY_CUDART_LIBRARY libcudart.so.${cuda_major} HINTS ${named} ${in_lib})
find_path(COLLREPLAY_CUDA_CRT_INCLUDE_DIR crt/host_defines.h HINTS ${named} ${in_include})
find_path(COLLREPLAY_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${named} ${in_include})
find_path(COLLREPLAY_NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_named} ${in_include})
if(NOT COLLREPLAY_CUDART_LIBRARY OR NOT COLLREPLAY_CUDA_CRT_INCLUDE_DIR)
  set(cuda_lacks "the CUDA in ${cuda_root} lacks libcudart.so.${cuda_major} or nvcc's headers (set CUDA_HOME)")
  return()
endif()
if(NOT COLLREPLAY_NCCL_INCLUDE_DIR)
  set(cuda_lacks "nccl.h was not found (set NCCL_HOME, or pip install nvidia-nccl-cu${cuda_major})")
  return()
endif()

# NCCL is loaded at run time. This one is the last resort, for a library that is on no search path.
get_filename_component(nccl_root ${COLLREPLAY_NCCL_INCLUDE_DIR} DIRECTORY)
find_library(COLLREPLAY_NCCL_DEFAULT_LIBRARY libnccl.so.2 HINTS ${nccl_root} ${nccl_named} ${in_lib})

# NCCL's folder comes first, since a toolkit may hold another nccl.h.
set(cuda_include_dirs ${COLLREPLAY_NCCL_INCLUDE_DIR} ${COLLREPLAY_CUDA_INCLUDE_DIR}
                      ${COLLREPLAY_CUDA_CRT_INCLUDE_DIR})
if(COLLREPLAY_NVTX_INCLUDE_DIR)
  list(APPEND cuda_include_dirs ${COLLREPLAY_NVTX_INCLUDE_DIR})
endif()
list(REMOVE_DUPLICATES cuda_include_dirs)

set(CMAKE_REQUIRED_INCLUDES ${cuda_include_dirs})
set(CMAKE_REQUIRED_QUIET ON)
check_c_source_compiles("#include <nccl.h>
                         int main(void) { _Static_assert(NCCL_VERSION_CODE >= 21800, \"\"); }"
                        COLLREPLAY_NCCL_HEADER_WORKS)
if(NOT COLLREPLAY_NCCL_HEADER_WORKS)
  unset(COLLREPLAY_NCCL_HEADER_WORKS CACHE)
  set(cuda_lacks "${COLLREPLAY_NCCL_INCLUDE_DIR}/nccl.h is older than 2.18 or does not compile (set NCCL_HOME)")
  return()
endif()

# Only the nvcc of the same toolkit will do: its objects call into that runtime.
if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(COLLREPLAY_NVCC nvcc PATHS ${cuda_root} ${cuda_root}/../.. PATH_SUFFIXES bin NO_DEFAULT_PATH)
  if(NOT COLLREPLAY_NVCC)
    return()
  endif()
  set(ENV{CUDACXX} ${COLLREPLAY_NVCC})
endif()
check_language(CUDA)
