# Usage: ask_write_notices(FILE [DEBIAN_PACKAGE...])
# Writes our licence, and after it those of the packages whose code is compiled into a binary. They
# are read from the build machine, so they are of the versions that went in.
function(ask_write_notices file)
  file(READ ${ask_SOURCE_DIR}/LICENSE notices)
  foreach(package ${ARGN})
    set(copyright /usr/share/doc/${package}/copyright)
    set(terms "The build machine had no ${copyright}. Add these terms before you distribute it.\n")
    if(EXISTS ${copyright})
      file(READ ${copyright} terms)
    endif()
    string(APPEND notices "\n==== This binary contains code from Debian's ${package} ====\n\n${terms}")
  endforeach()
  # Through a copy, so that an unchanged file keeps its time.
  string(MD5 draft ${file})
  file(WRITE ${ask_BINARY_DIR}/CMakeFiles/${draft} "${notices}")
  configure_file(${ask_BINARY_DIR}/CMakeFiles/${draft} ${file} COPYONLY)
endfunction()

# Headers alone, so they are in every copy of the library.
set(ASK_INLINED_PACKAGES libxxhash-dev uthash-dev)
# What ask_bundle_into() puts into a jar or a wheel.
set(ASK_BUNDLED_PACKAGES libsodium-dev ${ASK_INLINED_PACKAGES})
