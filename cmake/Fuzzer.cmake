# libFuzzer on the parsers. Other builds only know how to compile its source, which clang-tidy needs.

add_library(rushlight_fuzzed OBJECT EXCLUDE_FROM_ALL tests/fuzz/parsers.cpp)
target_link_libraries(rushlight_fuzzed PRIVATE rushlight_options)
if(NOT RUSHLIGHT_SANITIZE MATCHES address)
  return()
endif()

file(GLOB parsers src/io/*.cpp src/graph/notation/*.cpp src/ops/fused*.cpp src/ops/equation.cpp src/dispatch/schema.cpp
     src/core/device.cpp)
set_property(SOURCE ${parsers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
set_property(SOURCE ${parsers} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
add_executable(rushlight-fuzz EXCLUDE_FROM_ALL)
target_link_libraries(rushlight-fuzz PRIVATE rushlight_fuzzed rushlight)
target_link_options(rushlight-fuzz PRIVATE -fsanitize=fuzzer)
