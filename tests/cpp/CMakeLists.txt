# The examples and the test program, built against an installed package as a user's project is.

cmake_minimum_required(VERSION 3.18)
project(rushlight_tests LANGUAGES CXX)

# An imported target's headers count as the system's, whose warnings would be hidden.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
find_package(rushlight REQUIRED)
add_subdirectory(../../examples/cpp examples)

add_library(cases OBJECT main.cpp tensors.cpp training.cpp operators.cpp)
target_include_directories(cases PRIVATE ${rushlight_INCLUDE_DIR})
target_compile_features(cases PRIVATE cxx_std_20)
# The API's header is most of what each of these compiles.
set_target_properties(cases PROPERTIES UNITY_BUILD ON)

add_executable(shared_cases)
target_link_libraries(shared_cases PRIVATE cases rushlight::rushlight)
if(TARGET rushlight::static)
  add_executable(static_cases)
  target_link_libraries(static_cases PRIVATE cases rushlight::static)
endif()
