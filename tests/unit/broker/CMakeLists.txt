warren_tests(warren_broker)
