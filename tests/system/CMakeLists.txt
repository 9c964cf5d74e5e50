add_executable(system_tests daemon.c many_tasks_test.c ../api/harness.c)
target_link_libraries(system_tests PRIVATE ask test_support PkgConfig::criterion)
add_test(NAME system_many_tasks COMMAND system_tests --jobs 1)
set(system_test_names system_many_tasks)

foreach(topic clients crashes leaves limits links outages paths restarts secrecy shares tenants
              threads)
  add_test(NAME system_${topic}
           COMMAND ${ASK_PYTHON} -B -m pytest -q -rsP -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
  list(APPEND system_test_names system_${topic})
endforeach()

# ctest shows a test as skipped if pytest's closing line has nothing but skips.
set_tests_properties(${system_test_names} PROPERTIES
                     ENVIRONMENT "ASK_COMMAND=$<TARGET_FILE:ask_cli>;ASK_SANITIZE=${ASK_SANITIZE}"
                     LABELS system TIMEOUT 900
                     SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
# It uses up a user's allowance for pipes, after which those of other tests would be small.
set_property(TEST system_tenants PROPERTY RUN_SERIAL ON)
set_property(TEST system_many_tasks APPEND PROPERTY LABELS long)
