set(environment COLLREPLAY_BUILD=${PROJECT_BINARY_DIR})
if(COLLREPLAY_SANITIZE)
  list(APPEND environment COLLREPLAY_SANITIZED=1)
endif()

# Each test_NAME.py is one CTest test. pytest's summary names what it skipped, and why.
file(GLOB tests CONFIGURE_DEPENDS test_*.py)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME e2e/${name} COMMAND ${COLLREPLAY_PYTHON} -B -m pytest -q -rsf -p no:cacheprovider ${source})
  set_tests_properties(e2e/${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endforeach()

# The program with parts of the verifier wrapped. It lies where it finds the GPU back end.
add_executable(collreplay-watched ${PROJECT_SOURCE_DIR}/replay/cli/main.c watch_verifier.c)
target_link_libraries(collreplay-watched PRIVATE cr_cli)
target_link_options(collreplay-watched PRIVATE
                    LINKER:--wrap=cr_baseline_compute,--wrap=cr_reduction_finish,--wrap=cr_span_check
                    LINKER:--wrap=gethostname)
set_target_properties(collreplay-watched PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(make_results make_results.c)
target_include_directories(make_results PRIVATE ../unit)
target_link_libraries(make_results PRIVATE cr_unit_support)
