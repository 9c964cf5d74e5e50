# Read by find_package(ask). Defines the target ask::ask.
include("${CMAKE_CURRENT_LIST_DIR}/ask-targets.cmake")
