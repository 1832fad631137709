# Written by dmhmm firmware.
if(CONFIG_DMHMM)
  file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/src/*.c")
  if(NOT CONFIG_DMHMM_SELF_TEST)
    list(FILTER sources EXCLUDE REGEX "_self_test\\.c$")
  endif()

  zephyr_include_directories(src)
  zephyr_library_named(dmhmm)
  zephyr_library_sources(${sources})
  if(CONFIG_DMHMM_OPTIMIZE_FOR_SPEED)
    zephyr_library_compile_options(-O2)
  endif()
endif()
