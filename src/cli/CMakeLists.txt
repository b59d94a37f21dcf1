pkg_check_modules(CLI REQUIRED IMPORTED_TARGET libcurl>=7.84 jansson>=2.14 inih)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(warren ${sources})
target_include_directories(warren PRIVATE .)
target_link_libraries(warren PRIVATE warren_admin warren_bench warren_node warren_io PkgConfig::CLI)
# The modules do not name the io that they call, so CMake cannot put it after them.
set_target_properties(warren PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                        LINK_LIBRARY_OVERRIDE_warren_io WHOLE_ARCHIVE)

add_subdirectory(${PROJECT_SOURCE_DIR}/packaging ${PROJECT_BINARY_DIR}/packaging)
