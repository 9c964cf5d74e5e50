# Runs during installation, since `cmake --install --prefix` may name another prefix than the build
# had, and systemd looks for a bare command only in the system's own folders.
function(ask_install_units bindir)
  # CPack installs into a staging folder, whose name it gives as the prefix.
  string(REGEX REPLACE "^.*/_CPack_Packages/.*/usr$" /usr prefix "${CMAKE_INSTALL_PREFIX}")
  if(NOT IS_ABSOLUTE "${bindir}")
    set(bindir "${prefix}/${bindir}")
  endif()
  get_filename_component(ASK_COMMAND "${bindir}/ask" ABSOLUTE)
  string(REPLACE "%" "%%" ASK_COMMAND "${ASK_COMMAND}")
  if(ASK_COMMAND MATCHES " ")
    set(ASK_COMMAND "\"${ASK_COMMAND}\"")
  endif()
  foreach(command switch recv send)
    set(unit "${CMAKE_INSTALL_PREFIX}/lib/systemd/system/ask-${command}.service")
    get_filename_component(unit "${unit}" ABSOLUTE)
    message(STATUS "Installing: $ENV{DESTDIR}${unit}")
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ask-${command}.service.in" "$ENV{DESTDIR}${unit}" @ONLY
                   FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
