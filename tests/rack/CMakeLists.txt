# Runs a pytest file that makes racks. Further arguments are its environment.
function(add_rack_pytest name file label)
  add_test(NAME ${name} COMMAND ${ASK_PYTHON} -B -m pytest -q -rsP -p no:cacheprovider ${file})
  set(environment ASK_COMMAND=$<TARGET_FILE:ask_cli> API_TESTS=$<TARGET_FILE:api_tests>
                  BUILD_ROOT=${CMAKE_CURRENT_BINARY_DIR} ${ARGN})
  # ctest shows a test as skipped if pytest's closing line has nothing but skips.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS ${label} TIMEOUT 900
                       SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endfunction()

# Runs this folder's tests around a middle. Further arguments are their environment.
function(add_middle_tests middle label)
  foreach(topic differential jobs suite traffic)
    add_rack_pytest(${label}_${topic} ${PROJECT_SOURCE_DIR}/tests/rack/test_${topic}.py ${label}
                    RACK_MIDDLE=${middle} ${ARGN})
  endforeach()
endfunction()

# For a middle whose cells end with the controller's process.
function(add_middle_crash_tests middle label)
  add_rack_pytest(${label}_crashes ${PROJECT_SOURCE_DIR}/tests/rack/test_crashes.py ${label}
                  RACK_MIDDLE=${middle} ${ARGN})
endfunction()

add_rack_pytest(rack ${CMAKE_CURRENT_SOURCE_DIR}/test_rack.py system)
add_rack_pytest(rack_groups ${CMAKE_CURRENT_SOURCE_DIR}/test_groups.py system)
add_rack_pytest(service ${CMAKE_CURRENT_SOURCE_DIR}/test_service.py system)
