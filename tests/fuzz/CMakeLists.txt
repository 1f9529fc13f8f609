# The targets need clang's libFuzzer, and `run` in this folder builds them. Other builds only compile them.
option(COLLREPLAY_FUZZ "Link the libFuzzer targets" OFF)

add_library(cr_fuzz_trace OBJECT fuzz_trace.c)
add_library(cr_fuzz_results OBJECT fuzz_results.c)
add_library(cr_fuzz_groups OBJECT fuzz_groups.c)
add_library(cr_fuzz_container OBJECT container_mutator.c)
target_link_libraries(cr_fuzz_trace PUBLIC cr_parser)
target_link_libraries(cr_fuzz_results PUBLIC cr_report)
target_link_libraries(cr_fuzz_groups PUBLIC cr_parser)
target_link_libraries(cr_fuzz_container PUBLIC cr_schema)

if(NOT COLLREPLAY_FUZZ)
  return()
endif()

add_custom_target(fuzzers)
function(add_fuzzer name)
  add_executable(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

# fuzz_trace.c reads the format that its program is named after.
foreach(format flight-recorder pytorch-et kineto param-basic nccl-inspector nccl-log chakra-et chakra-json)
  add_fuzzer(${format} cr_fuzz_trace)
endforeach()
add_fuzzer(schedule cr_fuzz_trace cr_fuzz_container)
add_fuzzer(results cr_fuzz_results cr_fuzz_container)
add_fuzzer(groups cr_fuzz_groups)
