# Builds under Clang's sanitizers. Their runtime is shared, so that Python can preload it.

set(RUSHLIGHT_SANITIZE "" CACHE STRING "A list for -fsanitize, such as address,undefined or thread")
if(NOT RUSHLIGHT_SANITIZE)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "RUSHLIGHT_SANITIZE needs Clang, but the compiler is ${CMAKE_CXX_COMPILER}.")
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer")
target_compile_definitions(rushlight_options INTERFACE RUSHLIGHT_SANITIZED _GLIBCXX_ASSERTIONS)
target_compile_options(rushlight_options INTERFACE -fsanitize=${RUSHLIGHT_SANITIZE})
add_link_options(-fsanitize=${RUSHLIGHT_SANITIZE} -shared-libsan)
