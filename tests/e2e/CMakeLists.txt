# Each test_NAME.py is one CTest test. pytest's summary names what it skipped, and why.
file(GLOB tests CONFIGURE_DEPENDS test_*.py)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME e2e/${name} COMMAND ${COLLREPLAY_PYTHON} -B -m pytest -q -rsf -p no:cacheprovider ${source})
  set_tests_properties(e2e/${name} PROPERTIES ENVIRONMENT COLLREPLAY_BUILD=${PROJECT_BINARY_DIR}
                                              SKIP_RETURN_CODE 77)
endforeach()
