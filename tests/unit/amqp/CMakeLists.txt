warren_tests(warren_amqp)
