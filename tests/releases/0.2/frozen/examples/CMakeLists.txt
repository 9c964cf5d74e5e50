# A project of its own, built against an installed libask:
#   cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX && cmake --build DIR
cmake_minimum_required(VERSION 3.18)
project(ask_examples LANGUAGES C)

set(CMAKE_C_STANDARD 11)
find_package(ask 0.1 REQUIRED)

foreach(example smallest revenue wordcount shuffle epoll)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE ask::ask)
endforeach()

find_package(PkgConfig REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
add_executable(federated federated.c)
target_link_libraries(federated PRIVATE ask::ask PkgConfig::sodium m)

pkg_check_modules(pcap IMPORTED_TARGET libpcap)
if(pcap_FOUND)
  add_executable(telemetry telemetry.c)
  target_link_libraries(telemetry PRIVATE ask::ask PkgConfig::pcap)
else()
  message(STATUS "Leaving out telemetry, which needs libpcap")
endif()

# A backend or a kernel needs only the headers: libask hands it everything else.
foreach(source backend/lossy kernel/argmax)
  get_filename_component(module ${source} NAME)
  add_library(${module} MODULE ${source}.c)
  target_include_directories(${module} PRIVATE $<TARGET_PROPERTY:ask::ask,INTERFACE_INCLUDE_DIRECTORIES>)
  set_target_properties(${module} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
endforeach()
