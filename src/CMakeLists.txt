pkg_check_modules(sodium REQUIRED IMPORTED_TARGET GLOBAL libsodium)
find_path(ASK_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(ASK_UTHASH_INCLUDE_DIR uthash.h REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.c backends/softswitch/*.c)
list(APPEND core_sources ${CMAKE_CURRENT_SOURCE_DIR}/backends/none.c)
file(GLOB runtime_sources CONFIGURE_DEPENDS io/*.c io/*/*.c api/*.c api/*/*.c
     conform/*.c backends/builtin.c backends/loader.c
     backends/p4/*.c backends/bmv2/*.c backends/tofino/*.c)

# Objects of their own, so that tests can reach what libask.so hides, and can run the core on a
# simulated network.
add_library(ask_core OBJECT ${core_sources})
target_include_directories(ask_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(ask_core SYSTEM PUBLIC ${ASK_XXHASH_INCLUDE_DIR} ${ASK_UTHASH_INCLUDE_DIR})

target_link_libraries(ask_core PUBLIC PkgConfig::sodium Threads::Threads)

add_library(ask_runtime OBJECT ${runtime_sources})
target_include_directories(ask_runtime PUBLIC ${PROJECT_SOURCE_DIR}) # For p4/device.h.
target_link_libraries(ask_runtime PUBLIC ask_core PkgConfig::sodium Threads::Threads
                                         ${CMAKE_DL_LIBS})

include(${PROJECT_SOURCE_DIR}/cmake/Xdp.cmake)

add_library(ask SHARED)
add_library(ask::ask ALIAS ask)
target_link_libraries(ask PRIVATE $<BUILD_INTERFACE:ask_core> $<BUILD_INTERFACE:ask_runtime>)
target_include_directories(ask PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A name lookup that timed out may still be running, so dlclose() must leave the code in place.
target_link_options(ask PRIVATE LINKER:-z,nodelete)
target_link_options(ask PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libask.map)
set_target_properties(ask PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                     LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libask.map)
