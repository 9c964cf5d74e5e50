# Planting them all takes minutes, so this only makes sure that the list keeps up with the source.
find_program(ASK_PYTHON3 python3 REQUIRED)
add_test(NAME planted_bugs_apply COMMAND ${ASK_PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/plant.py --check)
