warren_tests(warren_admin)
target_include_directories(admin_depth_history_test PRIVATE ${PROJECT_SOURCE_DIR}/src/admin)
