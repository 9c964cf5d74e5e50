if(TARGET ask_cli)
  install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ask)
  install(SCRIPT systemd/InstallUnit.cmake)
  install(CODE "ask_install_units([[${CMAKE_INSTALL_BINDIR}]])")
  install(FILES systemd/xdp.conf systemd/dpdk.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/ask/systemd)
endif()

find_program(ASK_AWK awk)
if(NOT ASK_AWK)
  message(WARNING "Leaving out the man pages, which need awk")
  return()
endif()

# Further arguments are the script's input.
function(add_man_pages section script component)
  set(folder ${PROJECT_BINARY_DIR}/man/man${section})
  set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/man/roff.awk ${CMAKE_CURRENT_SOURCE_DIR}/man/${script})
  list(JOIN scripts ";-f;" script_options)
  add_custom_command(OUTPUT man${section}.stamp
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${ASK_AWK} -v folder=${folder} -v section=${section} -v version=${PROJECT_VERSION}
            -v date=${page_date} -f ${script_options} ${ARGN}
    COMMAND ${CMAKE_COMMAND} -E touch man${section}.stamp
    DEPENDS ${scripts} ${ARGN} VERBATIM)
  add_custom_target(ask_man${section} ALL DEPENDS man${section}.stamp)
  install(DIRECTORY ${folder} TYPE MAN COMPONENT ${component})
endfunction()

string(TIMESTAMP page_date %Y-%m-%d UTC)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/ask/*.h)
add_man_pages(3 functions.awk headers ${PROJECT_SOURCE_DIR}/src/libask.map ${headers})
# These come from running the command.
if(TARGET ask_cli AND NOT CMAKE_CROSSCOMPILING AND NOT ASK_SANITIZE)
  add_man_pages(1 commands.awk command $<TARGET_FILE:ask_cli>)
  add_dependencies(ask_man1 ask_cli)
endif()
