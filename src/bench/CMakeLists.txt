pkg_check_modules(BENCH REQUIRED IMPORTED_TARGET libcurl jansson)
warren_module(bench warren_amqp warren_io PkgConfig::BENCH)
