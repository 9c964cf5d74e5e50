# Sanitizers add symbols of their own.
if(ASK_SANITIZE)
  return()
endif()

# abidw reads the types from here.
target_compile_options(ask_core PRIVATE -g)
target_compile_options(ask_runtime PRIVATE -g)

add_test(NAME abi COMMAND ${ASK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                          ${CMAKE_CURRENT_SOURCE_DIR}/test_abi.py)
set_property(TEST abi PROPERTY ENVIRONMENT LIBASK_LIBRARY=$<TARGET_FILE:ask> CC=${CMAKE_C_COMPILER})
add_custom_target(renew_abi_baseline
  COMMAND ${ASK_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/abi.py $<TARGET_FILE:ask> VERBATIM)
