warren_tests(warren_sim)
