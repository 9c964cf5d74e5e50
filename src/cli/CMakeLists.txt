pkg_check_modules(ASK_CLI_LIBS REQUIRED IMPORTED_TARGET jansson libmicrohttpd libsodium libzstd ncursesw yajl zlib)
# libcsv has no pkg-config file.
find_library(ASK_CSV_LIBRARY csv REQUIRED)
find_path(ASK_CSV_INCLUDE_DIR csv.h REQUIRED)

# All but main(), for the tests and fuzzers to link.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.c)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(ask_cli_parts STATIC ${cli_sources}
  ../core/base/address.c
  ../core/base/arena.c
  ../core/base/failure.c
  ../core/base/pages.c
  ../core/base/text.c
  ../io/files/nameless_file.c
  ../io/system/net.c
  ../io/sockets/peer_user.c)
target_include_directories(ask_cli_parts PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ask_cli_parts SYSTEM PUBLIC ${ASK_CSV_INCLUDE_DIR} ${ASK_XXHASH_INCLUDE_DIR})
target_link_libraries(ask_cli_parts
  PUBLIC ask::ask PkgConfig::ASK_CLI_LIBS ${ASK_CSV_LIBRARY} Threads::Threads m)

add_executable(ask_cli main.c)
target_link_libraries(ask_cli PRIVATE ask_cli_parts)
file(RELATIVE_PATH ask_bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ask_cli PROPERTIES
  OUTPUT_NAME ask
  INSTALL_RPATH "$ORIGIN/${ask_bindir_to_libdir}")
install(TARGETS ask_cli)
