# The simulated io. A test links it instead of warren_io, and includes "sim/world.h". It is linked
# whole, as the libraries that call it do not name it and may come later on the linker's line.
file(GLOB world CONFIGURE_DEPENDS world/*.c)
add_library(warren_world STATIC ${world})
target_include_directories(warren_world PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(warren_world PUBLIC warren_base)
add_library(warren_sim_io INTERFACE)
target_link_libraries(warren_sim_io INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,warren_world>)

# Real nodes and AMQP clients in that world: "sim/sim.h".
file(GLOB harness CONFIGURE_DEPENDS harness/*.c)
add_library(warren_sim STATIC ${harness})
target_link_libraries(warren_sim PUBLIC warren_node warren_sim_io)
