warren_tests(warren_io)
