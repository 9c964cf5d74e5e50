if(NOT ASK_HAS_XDP)
  add_test(NAME xdp COMMAND ${CMAKE_COMMAND} -E echo "skipped: built without clang or libbpf")
  set_tests_properties(xdp PROPERTIES LABELS xdp SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

add_executable(xdp_tests advice_test.c changed_test.c device.c group_test.c member.c packet.c
               pool_race_test.c pool_test.c race_test.c twin_test.c untouched_test.c
               ../api/harness.c ../group/oracle.c ../group/team.c)
target_include_directories(xdp_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(xdp_tests PRIVATE ask_core ask_runtime test_support PkgConfig::criterion m)
add_test(NAME xdp_packets COMMAND xdp_tests --verbose --filter "!(races)/*")
add_test(NAME xdp_races COMMAND xdp_tests --verbose --filter "races/*" --jobs 1)
set_tests_properties(xdp_packets xdp_races PROPERTIES LABELS xdp
                     SKIP_REGULAR_EXPRESSION "XDP needs root;has one core")
# The threads race only while both are running.
set_tests_properties(xdp_races PROPERTIES RUN_SERIAL ON COST 100)

set(fixtures ${CMAKE_CURRENT_BINARY_DIR}/fixtures.bpf.o)
add_custom_command(OUTPUT ${fixtures}
  COMMAND ${ASK_BPF_COMPILER} -target bpf -O2 -Wall -Wextra ${libbpf_CFLAGS}
          -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/fixtures.bpf.c -o ${fixtures}
  DEPENDS fixtures.bpf.c COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(xdp_fixtures ALL DEPENDS ${fixtures})

add_middle_tests(xdp xdp)
add_middle_crash_tests(xdp xdp)
foreach(topic attachment groups hop places secrecy variables)
  add_rack_pytest(xdp_${topic} ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py xdp
                  XDP_FIXTURES=${fixtures})
endforeach()
if(NOT ASK_SANITIZE)
  add_rack_pytest(xdp_older_kernel ${CMAKE_CURRENT_SOURCE_DIR}/test_older_kernel.py xdp)
  set_property(TEST xdp_older_kernel APPEND PROPERTY LABELS long)
endif()
# These mostly try the kernel's side, which no sanitizer sees.
set_property(TEST xdp_crashes xdp_differential xdp_groups xdp_jobs xdp_places xdp_suite
             xdp_traffic APPEND PROPERTY LABELS system)
# Started early, or the run would end with these alone.
set_tests_properties(xdp_crashes xdp_places PROPERTIES COST 10)
