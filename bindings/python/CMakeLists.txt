# The native part of the Python package. A wheel's build installs it alone, as the component python.
if(NOT SKBUILD AND (NOT (ASK_BUILD_TESTS OR ASK_BUILD_BENCH) OR ASK_SANITIZE OR CMAKE_CROSSCOMPILING))
  return()
endif()
set(package ${PROJECT_BINARY_DIR}/python/libask)
add_library(ask_python MODULE seal.c)
ask_bundle_into(ask_python)
set_target_properties(ask_python PROPERTIES OUTPUT_NAME ask LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS ask_python DESTINATION libask COMPONENT python EXCLUDE_FROM_ALL)
file(MAKE_DIRECTORY ${package})
ask_write_notices(${package}/LICENSE ${ASK_BUNDLED_PACKAGES})
install(FILES ${package}/LICENSE DESTINATION libask COMPONENT python EXCLUDE_FROM_ALL)

# With these links, PYTHONPATH=BUILD/python gives the package as it is in the source.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/libask libask/*)
list(REMOVE_ITEM modules __pycache__)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/libask/${module} ${package}/${module} SYMBOLIC)
endforeach()
