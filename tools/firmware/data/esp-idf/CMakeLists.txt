# Written by dmhmm firmware. The blob is const data, which the linker leaves in mapped flash.
idf_component_register(SRC_DIRS "src" INCLUDE_DIRS "src")

# The decoder runs in real time, so it is optimized in debug builds too.
target_compile_options(${COMPONENT_LIB} PRIVATE -O2)
