# Builds ask-spark.jar where a JDK and Spark 4's jars are found.
set(SPARK_HOME "$ENV{SPARK_HOME}" CACHE PATH "Spark's folder, with its jars in jars/")
file(GLOB spark_core "${SPARK_HOME}/jars/spark-core_2.13-4.*.jar")
if(NOT SPARK_HOME OR ASK_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(Java 17 COMPONENTS Development)
if(Java_FOUND)
  get_filename_component(javac ${Java_JAVAC_EXECUTABLE} REALPATH)
  get_filename_component(jdk_bin ${javac} DIRECTORY)
  find_path(ASK_JNI_INCLUDE_DIR jni.h HINTS ${jdk_bin}/../include NO_DEFAULT_PATH)
endif()
if(NOT spark_core OR NOT ASK_JNI_INCLUDE_DIR)
  message(WARNING "Leaving out ask-spark.jar: it needs JDK 17, and Spark 4's jars in ${SPARK_HOME}/jars")
  return()
endif()

set(contents ${CMAKE_CURRENT_BINARY_DIR}/contents)
set(header ${CMAKE_CURRENT_BINARY_DIR}/headers/io_libask_Native.h)
set(jar ${PROJECT_BINARY_DIR}/lib/ask-spark.jar)
# Spark's own jars name annotations and paths that they do not ship.
set(javac_options --release 17 -Xlint:all,-classfile,-path $<$<BOOL:${ASK_WERROR}>:-Werror> -proc:none)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS java/*.java)
add_custom_command(OUTPUT ${header}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${contents}/io ${header}
  COMMAND ${Java_JAVAC_EXECUTABLE} ${javac_options} -cp "${SPARK_HOME}/jars/*" -d ${contents}
          -h headers ${sources}
  DEPENDS ${sources} COMMAND_EXPAND_LISTS VERBATIM)

add_library(ask_jni MODULE jni/native.c ${header})
target_include_directories(ask_jni SYSTEM PRIVATE ${ASK_JNI_INCLUDE_DIR} ${ASK_JNI_INCLUDE_DIR}/linux
                                                  ${CMAKE_CURRENT_BINARY_DIR}/headers)
ask_bundle_into(ask_jni)
# By the JVM's name for the processor.
string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
set_target_properties(ask_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${contents}/native/Linux-${architecture})

ask_write_notices(${contents}/META-INF/LICENSE ${ASK_BUNDLED_PACKAGES})
add_custom_command(OUTPUT ${jar}
  COMMAND ${Java_JAR_EXECUTABLE} --create --file ${jar} -C ${contents} .
          -C ${CMAKE_CURRENT_SOURCE_DIR}/python ask_spark.py
  DEPENDS ask_jni ${header} python/ask_spark.py ${contents}/META-INF/LICENSE VERBATIM)
add_custom_target(ask_spark ALL DEPENDS ${jar})
install(FILES ${jar} DESTINATION ${CMAKE_INSTALL_DATADIR}/java COMPONENT spark)
set(ASK_SPARK_JAR ${jar} PARENT_SCOPE)
set(ASK_JAVAC ${Java_JAVAC_EXECUTABLE} ${javac_options} PARENT_SCOPE)
