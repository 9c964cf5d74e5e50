# Whichever MPI the build has found, each of the two gets a shim and a program of its own.
# A sanitized library cannot be preloaded into a plain program.
if(ASK_BUILD_MPI AND NOT ASK_SANITIZE)
  pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
  pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
endif()
file(GLOB program_sources CONFIGURE_DEPENDS program/*.c)
foreach(mpi openmpi mpich)
  if(NOT TARGET PkgConfig::${mpi})
    continue()
  endif()
  ask_add_mpi_shim(${mpi}_shim PkgConfig::${mpi})
  add_executable(${mpi}_program ${program_sources})
  foreach(part handicap late_gpu)
    add_library(${mpi}_${part} MODULE ${part}.c)
    target_include_directories(${mpi}_${part} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  endforeach()
  foreach(part program handicap late_gpu)
    target_link_libraries(${mpi}_${part} PRIVATE PkgConfig::${mpi} Threads::Threads ${CMAKE_DL_LIBS})
    set_target_properties(${mpi}_${part} PROPERTIES OUTPUT_NAME ${part})
  endforeach()
  set_target_properties(${mpi}_shim ${mpi}_program ${mpi}_handicap ${mpi}_late_gpu PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${mpi} LIBRARY_OUTPUT_DIRECTORY ${mpi})
endforeach()

foreach(topic calls settings hosts programs)
  add_test(NAME mpi_${topic}
           COMMAND ${ASK_PYTHON} -B -m pytest -q -rs -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
  set_tests_properties(mpi_${topic} PROPERTIES
                       ENVIRONMENT "ASK_BUILD_DIR=${PROJECT_BINARY_DIR}"
                       LABELS "system;long" TIMEOUT 900
                       SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()
