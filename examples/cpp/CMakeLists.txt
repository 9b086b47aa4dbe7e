# A project of its own:
#
#     cmake -S examples/cpp -B build/examples -Drushlight_DIR="$(rushlight info --cmake-dir)"
#     cmake --build build/examples && build/examples/xor

cmake_minimum_required(VERSION 3.18)
project(rushlight_examples LANGUAGES CXX)

find_package(rushlight REQUIRED)

add_executable(xor xor.cpp)
target_link_libraries(xor PRIVATE rushlight::rushlight)

add_executable(cnn cnn.cpp)
target_link_libraries(cnn PRIVATE rushlight::rushlight)

# A library with an operator, which Python can load too, and a program that uses it.
add_library(snake MODULE snake.cpp)
target_link_libraries(snake PRIVATE rushlight::rushlight)

add_executable(own_operator own_operator.cpp)
target_link_libraries(own_operator PRIVATE rushlight::rushlight)
