# run.py needs a GPU, so it is no CTest test; tests/e2e/test_gpu_bundle.py rehearses it on the double.
if(NOT TARGET cr_nccl_library)
  return()
endif()

# It finds the kernels as the back end does, on its library path.
add_executable(floor floor.c)
collreplay_gpu_library(floor floor)
target_link_libraries(floor PRIVATE cr_nccl_library cr_backend)
set_property(TARGET floor APPEND PROPERTY BUILD_RPATH ${COLLREPLAY_MODULE_DIR})
