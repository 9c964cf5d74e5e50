find_program(ASK_PYTEST NAMES pytest-3 pytest REQUIRED)

# A sanitized libask.so loads only into programs that are built the same way.
set(consumer_flags "-Wall -Wextra -Werror")
if(ASK_SANITIZE)
  string(APPEND consumer_flags " -fsanitize=${ASK_SANITIZE}")
endif()

foreach(suite debian docs doc_examples manuals installed scripts source)
  add_test(NAME package_${suite}
           COMMAND ${ASK_PYTEST} -ra -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
  set_property(TEST package_${suite} PROPERTY ENVIRONMENT
               LIBASK_BUILD_DIR=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER}
               "CFLAGS=${consumer_flags}" PYTHONDONTWRITEBYTECODE=1)
  set_property(TEST package_${suite} PROPERTY TIMEOUT 600)
endforeach()
