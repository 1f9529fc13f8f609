# Everything but main(), so that tests can link the program with a function wrapped.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$|/manual/[^/]*$")
add_library(cr_cli STATIC ${sources})
target_link_libraries(cr_cli PUBLIC cr_parser cr_engine cr_mpi cr_report ${CMAKE_DL_LIBS})
target_compile_definitions(cr_cli PUBLIC CR_VERSION="${PROJECT_VERSION}")
collreplay_expose(cr_cli PUBLIC replay/cli)

add_executable(collreplay main.c)
target_link_libraries(collreplay PRIVATE cr_cli)
set_target_properties(collreplay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${COLLREPLAY_BIN_DIR})
install(TARGETS collreplay DESTINATION bin)

add_subdirectory(manual)
