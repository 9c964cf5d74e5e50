find_file(ASK_JUNIT junit4.jar PATHS /usr/share/java)
find_file(ASK_HAMCREST hamcrest.jar PATHS /usr/share/java)
if(NOT ASK_SPARK_JAR OR NOT ASK_JUNIT OR NOT ASK_HAMCREST)
  add_test(NAME spark COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs SPARK_HOME, a JDK and junit4")
  set_tests_properties(spark PROPERTIES LABELS "frameworks;spark;system" SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

find_package(Java COMPONENTS Development)
get_filename_component(javac ${Java_JAVAC_EXECUTABLE} REALPATH)
get_filename_component(jdk ${javac}/../.. ABSOLUTE)

set(class_path "${SPARK_HOME}/jars/*:${ASK_SPARK_JAR}:${ASK_JUNIT}:${ASK_HAMCREST}")
set(scala_source ${CMAKE_CURRENT_SOURCE_DIR}/FromScala.scala)
file(GLOB sources CONFIGURE_DEPENDS *.java)
add_custom_command(OUTPUT spark-tests.jar
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${CMAKE_COMMAND} -E make_directory classes
  COMMAND ${jdk}/bin/java -XX:TieredStopAtLevel=1 -cp ${class_path} scala.tools.nsc.Main -usejavacp
          -d classes ${scala_source}
  COMMAND ${ASK_JAVAC} -cp ${class_path}:classes -d classes ${sources}
  COMMAND ${Java_JAR_EXECUTABLE} --create --file spark-tests.jar -C classes .
  DEPENDS ${sources} ${scala_source} ask_spark ${ASK_SPARK_JAR} COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(spark_tests ALL DEPENDS spark-tests.jar)

# Cluster.java starts the master and the workers, and sets Spark's real one.
add_test(NAME spark_cluster
         COMMAND ${SPARK_HOME}/bin/spark-submit --jars ${ASK_SPARK_JAR},${ASK_JUNIT},${ASK_HAMCREST}
                 --driver-java-options "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
                 --class org.junit.runner.JUnitCore spark-tests.jar AllTests)
add_test(NAME spark_jar COMMAND ${ASK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR}/test_jar.py)
set(environment SPARK_HOME=${SPARK_HOME} JAVA_HOME=${jdk} SPARK_LOCAL_IP=127.0.0.1
                PYSPARK_PYTHON=${ASK_PYTHON} ASK_COMMAND=$<TARGET_FILE:ask_cli>
                LIBASK_BUILD_DIR=${PROJECT_BINARY_DIR})
set_tests_properties(spark_cluster spark_jar PROPERTIES
                     ENVIRONMENT "${environment}" LABELS "frameworks;spark;system" TIMEOUT 900)

set(ASK_CONNECT_PYTHON "" CACHE FILEPATH "A Python with what PySpark needs as a client of Spark Connect")

# Usage: add_extension_test(NAME SPARK_HOME JAR WRONG_JAR PYTEST_ARGUMENT...)
function(add_extension_test name home jar wrong_jar)
  if(jar)
    add_test(NAME ${name} COMMAND ${ASK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${ARGN}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set(environment SPARK_HOME=${home} JAVA_HOME=${jdk} ASK_COMMAND=$<TARGET_FILE:ask_cli>
                    ASK_SPARK_JAR=${jar} ASK_WRONG_SPARK_JAR=${wrong_jar}
                    ASK_CONNECT_PYTHON=${ASK_CONNECT_PYTHON})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs ASK_OTHER_SPARK_HOME")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "frameworks;spark;system")
endfunction()

# Each range of seeds has each shape of query, and an empty table.
add_extension_test(spark_extension ${SPARK_HOME} ${ASK_SPARK_JAR} "${ASK_OTHER_SPARK_JAR}" --seeds 0:23
                   test_generated.py test_sql.py test_connect.py test_allocation.py
                   test_encryption.py test_wrong_jar.py)
add_extension_test(spark_extension_other "${ASK_OTHER_SPARK_HOME}" "${ASK_OTHER_SPARK_JAR}" ${ASK_SPARK_JAR}
                   --seeds 26:46 test_generated.py test_sql.py test_wrong_jar.py)
