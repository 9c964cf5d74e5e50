add_test(NAME structure COMMAND ${ASK_PYTHON} -B -m pytest -q -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST structure PROPERTY ENVIRONMENT ASK_BUILD_DIR=${PROJECT_BINARY_DIR})
