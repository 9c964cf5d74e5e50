# Builds ask-spark.jar where a JDK and Spark's jars are found. A jar is for one line of Spark, such
# as 4.1, since Spark's private classes and its Scala differ from one to the next.
set(SPARK_HOME "$ENV{SPARK_HOME}" CACHE PATH "Spark's folder, with its jars in jars/")
set(ASK_OTHER_SPARK_HOME "$ENV{ASK_OTHER_SPARK_HOME}" CACHE PATH "A second Spark, for the tests")
if(NOT SPARK_HOME OR ASK_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(Java 17 COMPONENTS Development)
if(Java_FOUND)
  get_filename_component(javac ${Java_JAVAC_EXECUTABLE} REALPATH)
  get_filename_component(jdk_bin ${javac} DIRECTORY)
  find_path(ASK_JNI_INCLUDE_DIR jni.h HINTS ${jdk_bin}/../include NO_DEFAULT_PATH)
endif()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(shared ${CMAKE_CURRENT_BINARY_DIR}/shared)
# Spark's own jars name annotations and paths that they do not ship.
set(javac_options -Xlint:all,-classfile,-path,-options $<$<BOOL:${ASK_WERROR}>:-Werror> -proc:none)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS java/*.java)
list(FILTER sources EXCLUDE REGEX AskExtensions)
set(entry ${here}/java/io/libask/spark/AskExtensions.java)

# Compiles into the folder `name`, and sets `jar` to `path` if there is a layer for that Spark.
function(ask_add_spark_jar jar name spark_home path)
  file(GLOB core "${spark_home}/jars/spark-core_*.jar")
  if(NOT core MATCHES "_(2.12-3.5|2.13-4.[01])\\.[^/]*$" OR NOT ASK_JNI_INCLUDE_DIR)
    message(WARNING "Leaving out ask-spark.jar: it needs JDK 17, and the jars of Spark 4.0, 4.1, or "
                    "3.5 with Scala 2.12 in ${spark_home}/jars")
    return()
  endif()
  string(REGEX MATCH "_(2\\.1.)-((.)\\..)\\.[^/]*$" core "${core}")
  set(layer ${here}/layers/${CMAKE_MATCH_3}/Layer.java ${CMAKE_CURRENT_BINARY_DIR}/${name}/BuiltFor.java)
  file(CONFIGURE OUTPUT ${name}/BuiltFor.java CONTENT [[
package io.libask.spark;
interface BuiltFor { String SPARK = "${CMAKE_MATCH_2}", SCALA = "${CMAKE_MATCH_1}"; }
]])
  set(compile ${Java_JAVAC_EXECUTABLE} ${javac_options} -d ${name}/classes)
  # Any Java that runs Spark must load the entry, which then sees whether the rest would load.
  add_custom_command(OUTPUT ${name}/compiled
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${name}/classes
    COMMAND ${compile} --release 17 -cp "${spark_home}/jars/*" -h ${name}/headers ${sources} ${layer}
    COMMAND ${compile} --release 8 -cp "${spark_home}/jars/*:${name}/classes" ${entry}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}/compiled
    DEPENDS ${sources} ${layer} ${entry} COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_command(OUTPUT ${path}
    COMMAND ${Java_JAR_EXECUTABLE} --create --file ${path} -C ${name}/classes . -C ${shared} .
            -C ${here}/python ask_spark.py
    DEPENDS ask_jni ${name}/compiled python/ask_spark.py ${shared}/META-INF/LICENSE VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${path})
  set(${jar} ${path} PARENT_SCOPE)
endfunction()

ask_add_spark_jar(jar ask_spark ${SPARK_HOME} ${PROJECT_BINARY_DIR}/lib/ask-spark.jar)
if(NOT jar)
  return()
endif()
if(ASK_OTHER_SPARK_HOME)
  ask_add_spark_jar(other_jar ask_other_spark ${ASK_OTHER_SPARK_HOME}
                    ${CMAKE_CURRENT_BINARY_DIR}/ask_other_spark/ask-spark.jar)
endif()

# The compiler's headers come with the stamp.
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/ask_spark/compiled)
set(jni_sources jni/native.c jni/columns.c jni/blocks.c)
add_library(ask_jni MODULE ${jni_sources} ${stamp})
set_source_files_properties(${jni_sources} PROPERTIES OBJECT_DEPENDS ${stamp})
target_include_directories(ask_jni SYSTEM PRIVATE ${ASK_JNI_INCLUDE_DIR} ${ASK_JNI_INCLUDE_DIR}/linux
                                                  ${CMAKE_CURRENT_BINARY_DIR}/ask_spark/headers)
ask_bundle_into(ask_jni)
# By the JVM's name for the processor.
string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
set_target_properties(ask_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${shared}/native/Linux-${architecture})
ask_write_notices(${shared}/META-INF/LICENSE ${ASK_BUNDLED_PACKAGES})

install(FILES ${jar} DESTINATION ${CMAKE_INSTALL_DATADIR}/java COMPONENT spark)
set(ASK_SPARK_JAR ${jar} PARENT_SCOPE)
set(ASK_OTHER_SPARK_JAR ${other_jar} PARENT_SCOPE)
set(ASK_JAVAC ${Java_JAVAC_EXECUTABLE} --release 17 ${javac_options} PARENT_SCOPE)
