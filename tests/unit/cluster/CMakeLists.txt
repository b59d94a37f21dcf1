warren_tests(warren_cluster warren_sim_io)
target_include_directories(cluster_guards_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
