# Debian's DPDK is built without sanitizers, and for this machine only.
if(ASK_SANITIZE OR CMAKE_CROSSCOMPILING)
  option(ASK_BUILD_DPDK "Build the dpdk module if libdpdk is there" OFF)
else()
  option(ASK_BUILD_DPDK "Build the dpdk module if libdpdk is there" ON)
endif()
if(ASK_BUILD_DPDK)
  pkg_check_modules(dpdk QUIET IMPORTED_TARGET libdpdk>=22.11)
endif()
if(NOT TARGET PkgConfig::dpdk)
  message(STATUS "Leaving out the dpdk module, which needs libdpdk-dev and ASK_BUILD_DPDK")
  return()
endif()

file(GLOB dpdk_sources CONFIGURE_DEPENDS *.c)
set(core_tools base/failure.c base/pages.c base/text.c net/aead.c net/sealer.c wire/frame.c wire/layout.c
               wire/frame_queue.c)
list(TRANSFORM core_tools PREPEND ${PROJECT_SOURCE_DIR}/src/core/)
add_library(ask_dpdk MODULE ${dpdk_sources} ${core_tools})
target_include_directories(ask_dpdk PRIVATE $<TARGET_PROPERTY:ask_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(ask_dpdk PRIVATE Threads::Threads PkgConfig::dpdk PkgConfig::sodium)
# DPDK cannot start twice, so dlclose() must leave it and its thread in place.
target_link_options(ask_dpdk PRIVATE LINKER:-z,nodelete,--as-needed)
install(TARGETS ask_dpdk DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT dpdk)
