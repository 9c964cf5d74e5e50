# Adds the xdp backend to ask_runtime, with the kernel's program compiled into it.
option(ASK_WITH_XDP "Build the xdp backend, where clang and libbpf are found" ON)
set(xdp_dir ${PROJECT_SOURCE_DIR}/src/backends/xdp)
if(ASK_WITH_XDP)
  pkg_check_modules(libbpf IMPORTED_TARGET libbpf>=1.0)
  find_program(ASK_BPF_COMPILER clang)
endif()
if(NOT ASK_WITH_XDP OR NOT libbpf_FOUND OR NOT ASK_BPF_COMPILER)
  target_sources(ask_runtime PRIVATE ${xdp_dir}/absent.c)
  return()
endif()

set(xdp_object ${CMAKE_CURRENT_BINARY_DIR}/xdp_program.o)
file(GLOB xdp_headers CONFIGURE_DEPENDS ${xdp_dir}/kernel/*.h)
# For BPF, clang does not look where Debian keeps <asm/types.h>.
list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE xdp_includes)
# Placing blocks can make a loop's end fall through into its start, which Linux 6.1 refuses.
add_custom_command(OUTPUT ${xdp_object}
  COMMAND ${ASK_BPF_COMPILER} -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall -Wextra
          $<$<BOOL:${ASK_WERROR}>:-Werror> -fno-strict-aliasing -mllvm -disable-block-placement
          -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
          -I${PROJECT_SOURCE_DIR}/src ${libbpf_CFLAGS}
          ${xdp_includes} -c ${xdp_dir}/kernel/program.c -o ${xdp_object}
  DEPENDS ${xdp_dir}/kernel/program.c ${xdp_headers} ${xdp_dir}/state.h
          ${PROJECT_SOURCE_DIR}/src/core/wire/sizes.h ${PROJECT_SOURCE_DIR}/src/core/wire/frames.h
          ${PROJECT_SOURCE_DIR}/src/core/group/pool/laps.h
  COMMAND_EXPAND_LISTS VERBATIM)

target_sources(ask_runtime PRIVATE ${xdp_dir}/attach.c ${xdp_dir}/backend.c ${xdp_dir}/interface.c
                                   ${xdp_dir}/load.c ${xdp_dir}/pools.c ${xdp_dir}/run.c)
set_source_files_properties(${xdp_dir}/load.c PROPERTIES OBJECT_DEPENDS ${xdp_object}
                            COMPILE_DEFINITIONS XDP_OBJECT_PATH="${xdp_object}")
target_link_libraries(ask_runtime PUBLIC PkgConfig::libbpf)
set(ASK_HAS_XDP TRUE PARENT_SCOPE)
