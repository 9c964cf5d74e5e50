# Usage: ask_add_mpi_shim(TARGET MPI_TARGET)
# Each MPI has handles and constants of its own, so a shim serves only the one that it links.
function(ask_add_mpi_shim target mpi)
  file(GLOB sources CONFIGURE_DEPENDS ${ask_SOURCE_DIR}/src/mpi/*.c)
  add_library(${target} MODULE ${sources})
  target_include_directories(${target} SYSTEM PRIVATE ${ASK_UTHASH_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ask ${mpi} Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ask-mpi INSTALL_RPATH $ORIGIN
                                             INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

option(ASK_BUILD_MPI "Build libask-mpi.so if MPI is there" ${ask_is_top_level})
if(ASK_BUILD_MPI AND NOT CMAKE_CROSSCOMPILING)
  find_package(MPI 3 QUIET COMPONENTS C)
endif()
# FindMPI defines the target for its own trials, so the target proves nothing.
if(NOT MPI_C_FOUND)
  message(STATUS "Leaving out libask-mpi.so, which needs MPI 3 or later and ASK_BUILD_MPI")
  return()
endif()

ask_add_mpi_shim(ask_mpi MPI::MPI_C)
install(TARGETS ask_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi)
