function(add_model_test name expected model)
  add_test(NAME model_${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${expected}
                   ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml ${ARGN})
  set_tests_properties(model_${name} PROPERTIES LABELS model TIMEOUT 120)
endfunction()

add_model_test(window holds window)
add_model_test(drain holds drain)
add_model_test(drain_in_stripes holds drain -DSTRIPES=2)
add_model_test(rounds holds rounds)

# Each WITHOUT_ in a model takes out one guard, and must break it.
foreach(model window drain rounds)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${model}.pml)
  file(READ ${model}.pml text)
  string(REGEX MATCHALL "WITHOUT_[A-Z_]+" variants "${text}")
  list(REMOVE_DUPLICATES variants)
  foreach(variant ${variants})
    string(TOLOWER ${variant} name)
    add_model_test(${model}_${name} breaks ${model} -D${variant})
  endforeach()
endforeach()
