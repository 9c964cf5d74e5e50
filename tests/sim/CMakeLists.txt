# A simulated job has one thread.
if(ASK_SANITIZE STREQUAL thread)
  return()
endif()

# The same sources as libask.so, with their marks counted. clang-tidy need not read them twice.
get_target_property(core_sources ask_core SOURCES)
add_library(ask_core_marked OBJECT ${core_sources})
set_target_properties(ask_core_marked PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(ask_core_marked PUBLIC PkgConfig::sodium)
target_compile_definitions(ask_core_marked PUBLIC ASK_COUNT_MARKS)
target_include_directories(ask_core_marked PUBLIC $<TARGET_PROPERTY:ask_core,INCLUDE_DIRECTORIES>)

file(GLOB simulator_sources CONFIGURE_DEPENDS *.c)
add_executable(ask_sim ${simulator_sources} ../group/oracle.c ../group/kernels/ordered.c)
target_link_libraries(ask_sim PRIVATE ask_core_marked test_support Threads::Threads m)
target_link_options(ask_sim PRIVATE LINKER:--wrap=pool_sizes_for,--wrap=butterfly_sizes_for
                    LINKER:--wrap=sealer_open,--wrap=lease_client_abandon,--wrap=shard_merge)

set(seeds 2000)
if(ASK_SANITIZE)
  set(seeds 200)
else()
  set(coverage --every-mark)
endif()
add_test(NAME sim_seeds COMMAND ask_sim seeds 0 ${seeds} ${coverage})
add_test(NAME sim_repeats COMMAND ask_sim repeats 0 30)
add_test(NAME sim_scale COMMAND ask_sim scale 2000 1024)
add_test(NAME sim_fat_tree COMMAND ask_sim fat-tree 256)
add_test(NAME sim_bits COMMAND ask_sim bits 1000)
set_tests_properties(sim_scale sim_fat_tree sim_bits PROPERTIES LABELS sim_long)

foreach(ranks 3 33 80)
  add_test(NAME sim_hosts_${ranks} COMMAND ask_sim hosts ${ranks} 2048)
  set_tests_properties(sim_hosts_${ranks} PROPERTIES LABELS sim_long)
endforeach()

# Seeds that once failed, and that the range above does not reach.
foreach(seed 2987 3215 4950 6120 16177 20112 50749 59715 63977 64673 80216)
  math(EXPR end "${seed} + 1")
  add_test(NAME sim_seed_${seed} COMMAND ask_sim seeds ${seed} ${end})
endforeach()
