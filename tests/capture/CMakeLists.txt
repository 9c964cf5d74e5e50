pkg_check_modules(pcap REQUIRED IMPORTED_TARGET libpcap)
add_executable(telemetry ${PROJECT_SOURCE_DIR}/examples/telemetry.c)
target_link_libraries(telemetry PRIVATE ask PkgConfig::pcap)

foreach(topic dissector telemetry)
  add_rack_pytest(capture_${topic} ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py system
                  P4_MODEL=$<TARGET_FILE:p4_model> TELEMETRY=$<TARGET_FILE:telemetry>)
endforeach()
