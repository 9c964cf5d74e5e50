pkg_check_modules(ASK_CLI_LIBS REQUIRED IMPORTED_TARGET jansson libmicrohttpd libsodium ncursesw)
# libcsv has no pkg-config file.
find_library(ASK_CSV_LIBRARY csv REQUIRED)
find_path(ASK_CSV_INCLUDE_DIR csv.h REQUIRED)

# All but main(), for the tests and fuzzers to link.
add_library(ask_cli_parts STATIC
  ../core/base/address.c
  ../core/base/failure.c
  ../core/base/text.c
  ../io/net.c
  ../io/peer_user.c
  arguments.c
  commands/allreduce.c
  commands/bench.c
  commands/conform.c
  commands/info.c
  commands/job.c
  commands/keygen.c
  commands/library.c
  commands/outputs.c
  commands/progress.c
  commands/stats.c
  commands/switch.c
  commands/top.c
  deadline.c
  failure.c
  format.c
  input/columns.c
  input/feed.c
  input/header.c
  input/parser.c
  input/reader.c
  input/rows.c
  input/scan.c
  input/scan_x86.c
  input/source.c
  number.c
  options.c
  output/destination.c
  output/formula.c
  output/line.c
  output/print.c
  output/replacement.c
  output/sort.c
  output/top.c
  output/totals.c
  settings.c
  system.c
  watch/figures.c
  watch/metrics.c
  watch/own_user.c
  watch/screen.c
  watch/table.c
  watch/view.c)
target_include_directories(ask_cli_parts PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ask_cli_parts SYSTEM PUBLIC ${ASK_CSV_INCLUDE_DIR})
target_link_libraries(ask_cli_parts
  PUBLIC ask::ask PkgConfig::ASK_CLI_LIBS ${ASK_CSV_LIBRARY} Threads::Threads m)

add_executable(ask_cli main.c)
target_link_libraries(ask_cli PRIVATE ask_cli_parts)
file(RELATIVE_PATH ask_bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ask_cli PROPERTIES
  OUTPUT_NAME ask
  INSTALL_RPATH "$ORIGIN/${ask_bindir_to_libdir}")
install(TARGETS ask_cli)
