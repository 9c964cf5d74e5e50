# Usage: ask_bundle_into(TARGET)
# Puts the whole library into a shared object that then needs only the C library, for a jar or a
# wheel. The xdp backend stays out, with libbpf: only `ask switch` hosts that one.
function(ask_bundle_into target)
  find_library(ASK_STATIC_SODIUM libsodium.a REQUIRED)
  set(source ${ask_SOURCE_DIR}/src)
  target_sources(${target} PRIVATE ${source}/backends/xdp/absent.c $<TARGET_OBJECTS:ask_core>
                 "$<FILTER:$<TARGET_OBJECTS:ask_runtime>,EXCLUDE,/backends/xdp/>")
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:ask_core,INCLUDE_DIRECTORIES>)
  target_link_libraries(${target} PRIVATE ${ASK_STATIC_SODIUM} Threads::Threads
                                          ${CMAKE_DL_LIBS})
  # The process may have another libask or libsodium, whose symbols must not meet these.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic
                                        LINKER:-z,nodelete LINKER:-z,defs)
endfunction()
