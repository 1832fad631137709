# Written by dmhmm firmware.
cmake_minimum_required(VERSION 3.20)
get_filename_component(dmhmm_module "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
list(APPEND EXTRA_ZEPHYR_MODULES "${dmhmm_module}")
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(microphone C)
target_sources(app PRIVATE src/main.c)
