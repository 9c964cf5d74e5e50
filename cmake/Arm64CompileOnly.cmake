# A toolchain file that checks that the sources compile for arm64. The dependencies' headers suit
# any architecture but their libraries do not, so each link step only leaves an empty file.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_C_FLAGS_INIT "-idirafter /usr/include")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

# Lets find_library() succeed with the host's libraries, which are never read.
file(GLOB CMAKE_LIBRARY_PATH /usr/lib/*-linux-gnu)

foreach(rule LINK_EXECUTABLE CREATE_SHARED_LIBRARY CREATE_SHARED_MODULE)
  set(CMAKE_C_${rule} "<CMAKE_COMMAND> -E touch <TARGET>")
endforeach()
