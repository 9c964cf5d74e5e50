# Runs test_TOPIC.py. The label is p4 if it needs p4lang's tools on PATH.
function(add_p4_pytest topic label)
  add_rack_pytest(p4_${topic} ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py ${label} ${ARGN})
endfunction()

file(GLOB model_sources CONFIGURE_DEPENDS model/*.c)
add_executable(p4_model ${model_sources})
target_include_directories(p4_model PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(p4_model PRIVATE ask_core ask_runtime)

foreach(topic controller groups_on_model pipes suite_on_model)
  add_p4_pytest(${topic} p4_model P4_MODEL=$<TARGET_FILE:p4_model>)
endforeach()

add_p4_pytest(builtin_model p4_model)

add_middle_tests(bmv2 p4)

add_library(p4_recorder MODULE trace/recorder.c)
target_include_directories(p4_recorder PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_custom_target(record_p4_trace
  COMMAND ${ASK_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/bmv2_trace.py $<TARGET_FILE:ask_cli>
          $<TARGET_FILE:p4_recorder>
  DEPENDS ask_cli p4_recorder USES_TERMINAL)
add_executable(p4_replay trace/replay.c)
target_link_libraries(p4_replay PRIVATE ask_core)
add_p4_pytest(drift p4_trace REPLAY=$<TARGET_FILE:p4_replay>)

add_p4_pytest(setup p4_setup)
add_p4_pytest(setup_compiler p4_setup)
foreach(topic groups_on_bmv2 model_against_bmv2 packets rack_bmv2 restart setup_tools tofino_fit)
  add_p4_pytest(${topic} p4 FEDERATED=$<TARGET_FILE:federated>)
endforeach()
set_tests_properties(p4_tofino_fit PROPERTIES TIMEOUT 3600) # Four compilations of several minutes.
