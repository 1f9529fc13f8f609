pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)

# The system's Python comes first, since that is where ./quickstart installs pytest.
foreach(python /usr/bin/python3 python3)
  if(NOT COLLREPLAY_PYTHON)
    execute_process(COMMAND ${python} -c "import pytest" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      set(COLLREPLAY_PYTHON ${python})
    endif()
  endif()
endforeach()

if(NOT CMOCKA_FOUND OR NOT COLLREPLAY_PYTHON)
  message(STATUS "collreplay: the tests are left out; they need cmocka and pytest")
  return()
endif()

foreach(folder unit double e2e gpu fuzz bench)
  add_subdirectory(${folder})
endforeach()

add_library(cr_mpi_leaks OBJECT mpi_leaks.c)
target_link_libraries(cr_mpi_leaks PRIVATE MPI::MPI_C)
foreach(program collreplay collreplay-watched misuse host_cost floor)
  if(COLLREPLAY_SANITIZE AND TARGET ${program})
    target_link_libraries(${program} PRIVATE cr_mpi_leaks)
  endif()
endforeach()
