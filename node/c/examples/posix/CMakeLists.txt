cmake_minimum_required(VERSION 3.21)
project(thermometer C)

set(FYBER_SOURCE "${CMAKE_CURRENT_SOURCE_DIR}/../../../.." CACHE PATH "A checkout of Fyber")
set(KEYS "${CMAKE_BINARY_DIR}" CACHE PATH "With updates: the folder of main.key.inc and spare.key.inc")
set(SEQUENCE 1 CACHE STRING "With updates: the sequence that this build will be signed with")
add_subdirectory(${FYBER_SOURCE} fyber)

add_executable(firmware main.c ../files.c ../thermometer.c)
target_link_libraries(firmware fyber::node)
target_include_directories(firmware PRIVATE ${KEYS})
target_compile_definitions(firmware PRIVATE SEQUENCE=${SEQUENCE} VERSION="1.${SEQUENCE}")
