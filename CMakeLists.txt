cmake_minimum_required(VERSION 3.25)
project(warren VERSION 0.1.0 LANGUAGES C DESCRIPTION "A clustered AMQP 0-9-1 broker on Raft")

option(WARREN_TESTS "Build the tests" OFF)
option(WARREN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(WARREN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE WARREN_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
                    -fstack-protector-strong -fno-omit-frame-pointer
                    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(WARREN_WERROR)
  add_compile_options(-Werror)
endif()
if(WARREN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(RAFT IMPORTED_TARGET raft=0.22.1)
if(NOT RAFT_FOUND)
  message(FATAL_ERROR "Warren needs libraft 0.22.1 exactly. Run scripts/setup, or install "
                      "libraft-dev from Debian 13 or from bookworm-backports.")
endif()
pkg_check_modules(CORE REQUIRED IMPORTED_TARGET libprotobuf-c libxxhash libpcre2-8 libcrypto)
pkg_check_modules(IO REQUIRED IMPORTED_TARGET libuv libssl libcrypto)

find_program(PROTOC protoc-c REQUIRED)
file(GLOB protos CONFIGURE_DEPENDS proto/*.proto)
list(TRANSFORM protos REPLACE ".*/(.*)\\.proto" "${PROJECT_BINARY_DIR}/proto/\\1.pb-c.c"
     OUTPUT_VARIABLE generated)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/proto)
add_custom_command(OUTPUT ${generated} DEPENDS ${protos}
  COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR}/proto --c_out=${PROJECT_BINARY_DIR}/proto ${protos})
add_library(warren_proto STATIC ${generated})
target_include_directories(warren_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/proto)
target_include_directories(warren_proto PUBLIC include)
target_link_libraries(warren_proto PUBLIC PkgConfig::CORE m)

# One library for each folder of src/, which names the folders and libraries that it builds on.
function(warren_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.c)
  add_library(warren_${name} STATIC ${sources})
  target_link_libraries(warren_${name} PUBLIC ${ARGN})
endfunction()

# None of these names an io: a program links either warren_io or the tests' simulated one.
warren_module(base warren_proto)
warren_module(amqp warren_base)
warren_module(routing warren_amqp)
warren_module(broker warren_routing)
warren_module(store warren_base)
warren_module(cluster warren_broker warren_store PkgConfig::RAFT)
warren_module(auth warren_cluster)
warren_module(frontend warren_auth)
warren_module(node warren_frontend)

warren_module(io warren_base PkgConfig::IO Threads::Threads)

foreach(folder bench console admin cli)
  add_subdirectory(src/${folder})
endforeach()

if(WARREN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
