# Builds against an installed modelc:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(modelc_examples LANGUAGES C)

find_package(modelc REQUIRED)
add_executable(step step.c)
target_link_libraries(step PRIVATE modelc::modelc)
