add_library(system_faults MODULE system_faults.c)
target_link_libraries(system_faults PRIVATE ${CMAKE_DL_LIBS})
# Preloaded, it comes before a sanitizer's runtime.
target_compile_options(system_faults PRIVATE -fno-sanitize=all)

add_executable(open_nonblocking open_nonblocking.c)
target_link_libraries(open_nonblocking PRIVATE ask)

add_test(NAME io COMMAND ${ASK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                         ${CMAKE_CURRENT_SOURCE_DIR})
set(io_environment ASK_COMMAND=$<TARGET_FILE:ask_cli> ASK_SYSTEM_FAULTS=$<TARGET_FILE:system_faults>
                   ASK_OPEN_NONBLOCKING=$<TARGET_FILE:open_nonblocking>)
set_tests_properties(io PROPERTIES ENVIRONMENT "${io_environment}" LABELS system TIMEOUT 600)
