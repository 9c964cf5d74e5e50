pkg_check_modules(bench_xxhash REQUIRED IMPORTED_TARGET libxxhash)

# These share no code with libask, so that they can be its check.
foreach(tool baseline digest generate generate_ids swap_policies)
  add_executable(bench_${tool} tools/${tool}.c)
  target_link_libraries(bench_${tool} PRIVATE PkgConfig::bench_xxhash m)
endforeach()

if(TARGET ask_cli_parts)
  add_executable(bench_split tools/split.c)
  target_link_libraries(bench_split PRIVATE ask_cli_parts)
endif()

add_executable(bench_party tools/party.c)
target_link_libraries(bench_party PRIVATE ask)

add_executable(bench_pipeline tools/pipeline.c tools/pipeline_paths.c)
target_link_libraries(bench_pipeline PRIVATE ask_core ask_runtime)
if(ASK_HAS_XDP)
  target_compile_definitions(bench_pipeline PRIVATE WITH_XDP)
endif()
if(TARGET ask_dpdk)
  pkg_check_modules(bench_dpdk REQUIRED IMPORTED_TARGET libdpdk)
  target_sources(bench_pipeline PRIVATE ${PROJECT_SOURCE_DIR}/src/backends/dpdk/packet.c)
  target_compile_definitions(bench_pipeline PRIVATE WITH_DPDK)
  target_link_libraries(bench_pipeline PRIVATE PkgConfig::bench_dpdk)
endif()

add_executable(bench_rank_ask tools/rank_ask.c)
target_link_libraries(bench_rank_ask PRIVATE ask)
pkg_check_modules(bench_mpi QUIET IMPORTED_TARGET ompi-c)
if(bench_mpi_FOUND)
  add_executable(bench_rank_mpi tools/rank_mpi.c)
  target_link_libraries(bench_rank_mpi PRIVATE PkgConfig::bench_mpi)
endif()

add_executable(bench_pool tools/pool.c)
target_link_libraries(bench_pool PRIVATE ask_core ask_runtime)
