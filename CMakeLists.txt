# For add_subdirectory and FetchContent: the target fyber::node. See docs/c.md.
cmake_minimum_required(VERSION 3.21)
project(fyber LANGUAGES C)
add_subdirectory(node/c)
