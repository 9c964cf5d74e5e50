set(ASK_FRAMEWORKS_PYTHON "" CACHE FILEPATH "A Python with pytest, NumPy, PyArrow, pandas, Polars and PyTorch")
if(NOT TARGET ask_python)
  return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "python_\\1" name ${file})
  if(ASK_FRAMEWORKS_PYTHON)
    add_test(NAME ${name} COMMAND ${ASK_FRAMEWORKS_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${file})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: set ASK_FRAMEWORKS_PYTHON")
  endif()
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;ASK_COMMAND=$<TARGET_FILE:ask_cli>"
    LABELS "python;frameworks" SKIP_REGULAR_EXPRESSION "^skipped:;\n[0-9]+ skipped in ")
endforeach()
