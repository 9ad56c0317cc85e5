cmake_minimum_required(VERSION 3.21)
project(misuse C CXX)

set(FYBER_SOURCE "${CMAKE_CURRENT_SOURCE_DIR}/../../.." CACHE PATH "A checkout of Fyber")
set(FYBER_CARGO_FEATURES planted-panic)
set(FYBER_UPDATES ON)
add_subdirectory(${FYBER_SOURCE} fyber)

add_executable(misuse misuse.c from_cpp.cpp)
target_link_libraries(misuse fyber::node)
set_target_properties(misuse PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 11 CXX_EXTENSIONS OFF)
