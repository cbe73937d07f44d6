cmake_minimum_required(VERSION 3.22)
project(vector_add CXX)

find_package(npud 0.1 REQUIRED)
add_executable(vector_add vector_add.cc)
target_link_libraries(vector_add npud::npud)
