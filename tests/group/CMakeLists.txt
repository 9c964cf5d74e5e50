add_library(argmax_kernel MODULE ${PROJECT_SOURCE_DIR}/examples/kernel/argmax.c)
add_library(ordered_kernel MODULE kernels/ordered.c)
foreach(module argmax_kernel ordered_kernel)
  target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/include)
endforeach()

foreach(name narrow faulty)
  add_library(${name}_backend MODULE backends/${name}.c ${PROJECT_SOURCE_DIR}/src/core/wire/frame.c
                                     ${PROJECT_SOURCE_DIR}/src/core/wire/layout.c)
  target_include_directories(${name}_backend PRIVATE $<TARGET_PROPERTY:ask_core,INCLUDE_DIRECTORIES>)
endforeach()

file(GLOB group_tests CONFIGURE_DEPENDS *.c)
add_executable(group_tests ${group_tests} ../api/harness.c ${PROJECT_SOURCE_DIR}/src/core/net/schedule.c)
target_include_directories(group_tests PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_definitions(group_tests PRIVATE ARGMAX="$<TARGET_FILE:argmax_kernel>"
                                               FAULTY="$<TARGET_FILE:faulty_backend>"
                                               NARROW="$<TARGET_FILE:narrow_backend>"
                                               ORDERED="$<TARGET_FILE:ordered_kernel>")
target_link_libraries(group_tests PRIVATE ask test_support PkgConfig::criterion Threads::Threads m)
add_dependencies(group_tests argmax_kernel faulty_backend narrow_backend ordered_kernel)
add_test(NAME group COMMAND group_tests)

if(ASK_BUILD_CLI)
  pkg_check_modules(example_sodium REQUIRED IMPORTED_TARGET libsodium)
  add_executable(federated ${PROJECT_SOURCE_DIR}/examples/federated.c)
  target_link_libraries(federated PRIVATE ask PkgConfig::example_sodium m)
  add_test(NAME group_federated COMMAND ${ASK_PYTHON} -B -m pytest -q -rsP -p no:cacheprovider
                                        ${CMAKE_CURRENT_SOURCE_DIR}/test_federated.py)
  set_tests_properties(group_federated PROPERTIES
                       ENVIRONMENT "ASK_COMMAND=$<TARGET_FILE:ask_cli>;FEDERATED=$<TARGET_FILE:federated>"
                       LABELS system SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
  add_test(NAME group_launches COMMAND ${ASK_PYTHON} -B -m pytest -q -p no:cacheprovider
                                       ${CMAKE_CURRENT_SOURCE_DIR}/test_launches.py)
  set_tests_properties(group_launches PROPERTIES ENVIRONMENT "ASK_COMMAND=$<TARGET_FILE:ask_cli>" LABELS system)
endif()
