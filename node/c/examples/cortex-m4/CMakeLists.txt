cmake_minimum_required(VERSION 3.21)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/toolchain.cmake)
project(thermometer C)

set(FYBER_SOURCE "${CMAKE_CURRENT_SOURCE_DIR}/../../../.." CACHE PATH "A checkout of Fyber")
set(KEYS "${CMAKE_BINARY_DIR}" CACHE PATH "With updates: the folder of main.key.inc and spare.key.inc")
set(PORT 7576 CACHE STRING "The gateway's port")
include(FetchContent)
FetchContent_Declare(fyber SOURCE_DIR ${FYBER_SOURCE})
FetchContent_MakeAvailable(fyber)

add_executable(firmware.elf main.c ethernet.c ../files.c ../thermometer.c)
target_link_libraries(firmware.elf fyber::node)
target_include_directories(firmware.elf PRIVATE ${KEYS})
target_compile_definitions(firmware.elf PRIVATE PORT=${PORT})
target_link_options(firmware.elf PRIVATE
  -T${CMAKE_CURRENT_SOURCE_DIR}/link.ld --specs=rdimon.specs -nostartfiles -Wl,--gc-sections,-z,noexecstack)
add_custom_command(TARGET firmware.elf POST_BUILD COMMAND ${CMAKE_OBJCOPY} -O binary firmware.elf firmware)
