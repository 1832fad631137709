# Written by dmhmm firmware, for @target. In your project:
#
#     add_subdirectory(this/directory)
#     target_link_libraries(your_app PRIVATE dmhmm @{name}_blob)
#
# The C files are interface sources, so they compile as part of your target, with its CPU flags.
cmake_minimum_required(VERSION 3.13)
project(dmhmm C)

@cmake_library
# One target for each blob in the directory, and one for its self-test.
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *_blob.c *_self_test.c)
foreach(source IN LISTS sources)
  get_filename_component(library "${source}" NAME_WE)
  add_library(${library} INTERFACE)
  target_sources(${library} INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/${source}")
  target_include_directories(${library} INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
endforeach()

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(example example.c ${DMHMM_STARTUP})
  set_target_properties(example PROPERTIES C_STANDARD 99)
  target_link_libraries(example PRIVATE dmhmm @{name}_blob)
endif()
