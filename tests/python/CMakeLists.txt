set(ASK_FRAMEWORKS_PYTHON "" CACHE FILEPATH "A Python with pytest, NumPy, PyArrow, pandas, Polars and PyTorch")
set(ASK_NEWEST_TORCH_PYTHON "" CACHE FILEPATH "Another for the backend's tests, with Lightning and Accelerate")
set(ASK_OLDEST_TORCH_PYTHON "" CACHE FILEPATH "A Python with pytest, PyArrow, scikit-learn and PyTorch 2.7")
if(NOT TARGET ask_python)
  return()
endif()

# Usage: add_python_test(NAME VARIABLE_WITH_PYTHON PYTEST_ARGUMENT...)
function(add_python_test name python)
  if(${python})
    add_test(NAME ${name} COMMAND ${${python}} -B -m pytest -q -rs -p no:cacheprovider ${ARGN})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: set ${python}")
  endif()
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/cli;PYTHONDONTWRITEBYTECODE=1;ASK_COMMAND=$<TARGET_FILE:ask_cli>"
    LABELS "python;frameworks" SKIP_REGULAR_EXPRESSION "^skipped:;\n[0-9]+ skipped in ")
endfunction()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "python_\\1" name ${file})
  if(name MATCHES "^python_torch_" AND ASK_NEWEST_TORCH_PYTHON)
    add_python_test(${name} ASK_NEWEST_TORCH_PYTHON ${file})
  else()
    add_python_test(${name} ASK_FRAMEWORKS_PYTHON ${file})
  endif()
endforeach()

# What depends on PyTorch's version: its calls into the backend, its checkpoints, and DDP.
list(FILTER files INCLUDE REGEX "test_torch_(collectives|checkpoints|cuda|training)")
add_python_test(python_torch_oldest ASK_OLDEST_TORCH_PYTHON ${files}
                -k "not (softswitch or selection or digits or torchrun or loss or loader or timeouts or binding)")
