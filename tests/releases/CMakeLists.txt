# Sanitized builds have no bindings, and the tests of the package cover what is left.
if(ASK_SANITIZE)
  return()
endif()

file(GLOB releases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} [0-9]*)
foreach(release ${releases})
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  add_package_pytest(release_${release} ${ASK_PYTHON} ${folder}/test_programs.py)
  set_tests_properties(release_${release} PROPERTIES COST 10)

  set(name release_${release}_frameworks)
  if(ASK_FRAMEWORKS_PYTHON AND ASK_SPARK_JAR)
    find_package(Java COMPONENTS Development)
    get_filename_component(jdk ${Java_JAVAC_EXECUTABLE}/../.. ABSOLUTE)
    add_package_pytest(${name} ${ASK_FRAMEWORKS_PYTHON} ${folder}/test_frameworks.py
                       SPARK_HOME=${SPARK_HOME} JAVA_HOME=${jdk})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs scripts/frameworks")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
  set_tests_properties(${name} PROPERTIES LABELS frameworks)
endforeach()
