# A user's project that gets libask from the git repository at LIBASK_URL.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)

include(FetchContent)
FetchContent_Declare(ask GIT_REPOSITORY ${LIBASK_URL} GIT_TAG main)
FetchContent_MakeAvailable(ask)

add_executable(smallest ${ask_SOURCE_DIR}/examples/smallest.c)
target_link_libraries(smallest PRIVATE ask::ask)
