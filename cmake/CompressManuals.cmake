# Run by CPack on the staged files: Debian keeps man pages compressed.
file(GLOB_RECURSE pages ${CPACK_TEMPORARY_DIRECTORY}/*.[13])
list(FILTER pages INCLUDE REGEX "/man/man[13]/[^/]+$")
if(pages AND CPACK_GENERATOR STREQUAL DEB)
  execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
endif()
