# Each NAME_fuzz.c is a libFuzzer program (see scripts/fuzz), or else a test that replays the inputs
# kept in inputs/NAME/.
option(WARREN_FUZZ "Build the fuzz targets with libFuzzer, which needs clang" OFF)
if(WARREN_FUZZ)
  # Every library builds on this one, and so inherits the instrumentation.
  target_compile_options(warren_proto PUBLIC -fsanitize=fuzzer-no-link)
endif()

file(GLOB targets CONFIGURE_DEPENDS *_fuzz.c)
foreach(source ${targets})
  get_filename_component(program ${source} NAME_WE)
  string(REGEX REPLACE "_fuzz$" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE warren_node warren_sim_io)
  if(WARREN_FUZZ)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${program} PRIVATE replay.c)
    file(GLOB inputs CONFIGURE_DEPENDS inputs/${name}/*)
    add_test(NAME ${program} COMMAND ${program} ${inputs})
  endif()
endforeach()
