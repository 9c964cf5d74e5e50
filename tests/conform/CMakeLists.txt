add_library(quirky_backend MODULE quirky.c)
target_link_libraries(quirky_backend PRIVATE ask_core)

add_test(NAME conform COMMAND ${ASK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                              ${CMAKE_CURRENT_SOURCE_DIR}/test_conform.py)
set_tests_properties(conform PROPERTIES TIMEOUT 600 ENVIRONMENT
                     "ASK_COMMAND=$<TARGET_FILE:ask_cli>;QUIRKY=$<TARGET_FILE:quirky_backend>;P4_MODEL=$<TARGET_FILE:p4_model>")
