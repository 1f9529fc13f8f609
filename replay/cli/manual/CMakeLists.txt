# The man page and the bash completion, written at build time from the commands' option tables.
add_executable(write_manual write_manual.c)
target_link_libraries(write_manual PRIVATE cr_cli)

set(man_page ${PROJECT_BINARY_DIR}/share/man/man1/collreplay.1)
set(completion ${PROJECT_BINARY_DIR}/share/bash-completion/completions/collreplay)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/man/man1 ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
add_custom_command(OUTPUT ${man_page} COMMAND write_manual man >${man_page} DEPENDS write_manual)
add_custom_command(OUTPUT ${completion} COMMAND write_manual bash >${completion} DEPENDS write_manual)
add_custom_target(manual ALL DEPENDS ${man_page} ${completion})

install(FILES ${man_page} DESTINATION share/man/man1)
install(FILES ${completion} DESTINATION share/bash-completion/completions)
