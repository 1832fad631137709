# Written by dmhmm firmware. Builds the example for QEMU's MPS2 board, which reads audio.raw from
# the current directory by semihosting:
#
#     cmake -B build -DCMAKE_TOOLCHAIN_FILE=qemu.cmake && cmake --build build
#     qemu-system-arm -M @qemu_board -nographic -semihosting -kernel build/example
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS_INIT "-mcpu=@target -mthumb -O2")
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=nano.specs --specs=rdimon.specs")
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT
  " -Wl,--section-start=.vectors=@qemu_address -Wl,-Ttext-segment=@qemu_text_address")
set(DMHMM_STARTUP qemu.c)
