find_file(ASK_JUNIT junit4.jar PATHS /usr/share/java)
if(NOT ASK_SPARK_JAR OR NOT ASK_JUNIT)
  add_test(NAME java COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs SPARK_HOME, a JDK and junit4")
  set_tests_properties(java PROPERTIES LABELS frameworks SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

set(class_path ${ASK_SPARK_JAR}:${ASK_JUNIT})
add_custom_command(OUTPUT TaskTest.class
  COMMAND ${ASK_JAVAC} -cp ${class_path} -d . ${CMAKE_CURRENT_SOURCE_DIR}/TaskTest.java
  DEPENDS TaskTest.java ask_spark ${ASK_SPARK_JAR} COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(java_tests ALL DEPENDS TaskTest.class)
find_package(Java COMPONENTS Runtime)
# Without Spark's jars, which the plain API must not need.
add_test(NAME java COMMAND ${Java_JAVA_EXECUTABLE} -Xcheck:jni -cp ${class_path}:.
                           org.junit.runner.JUnitCore TaskTest)
set_tests_properties(java PROPERTIES LABELS frameworks FAIL_REGULAR_EXPRESSION "WARNING in native method"
                     ENVIRONMENT ASK_COMMAND=$<TARGET_FILE:ask_cli>)
