# The simulated io. A test links it instead of warren_io, and includes "sim/world.h".
file(GLOB world CONFIGURE_DEPENDS world/*.c)
add_library(warren_sim_io STATIC ${world})
target_include_directories(warren_sim_io PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(warren_sim_io PUBLIC warren_base)
