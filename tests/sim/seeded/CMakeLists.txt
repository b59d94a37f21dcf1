file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(warren-sim ${sources})
target_link_libraries(warren-sim PRIVATE warren_sim)
set_target_properties(warren-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_test(NAME sim_seeds_1 COMMAND warren-sim --seeds 1-140)
add_test(NAME sim_seeds_2 COMMAND warren-sim --seeds 141-280)
add_test(NAME sim_seeds_replay COMMAND warren-sim --seeds 281-290 --twice)
