# `cpack --config BUILD/CPackSourceConfig.cmake` writes libask-VERSION.tar.gz.

# CPack matches whole paths, so an unanchored "/build" would drop a checkout that lies under one.
string(REGEX REPLACE "([][+.*?()^$|\\])" "\\\\\\1" ask_source_pattern "${PROJECT_SOURCE_DIR}")
string(REGEX REPLACE "([][+.*?()^$|\\])" "\\\\\\1" ask_binary_pattern "${PROJECT_BINARY_DIR}")

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_NAME libask)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME libask-${PROJECT_VERSION})
set(CPACK_SOURCE_IGNORE_FILES
    "^${ask_source_pattern}/\\.git(/|$)"
    "^${ask_source_pattern}/build[^/]*/"
    "^${ask_binary_pattern}/"
    "/(__pycache__|\\.mypy_cache|\\.ruff_cache|\\.pytest_cache)/")
include(CPack)
