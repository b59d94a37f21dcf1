file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(warren-sim ${sources})
target_link_libraries(warren-sim PRIVATE warren_sim)
set_target_properties(warren-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME sim_seeds_1 COMMAND warren-sim --seeds 1-100)
add_test(NAME sim_seeds_2 COMMAND warren-sim --seeds 101-200)
add_test(NAME sim_seeds_replay COMMAND warren-sim --seeds 201-210 --twice)
