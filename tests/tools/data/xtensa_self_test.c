/* Runs the self-test on QEMU's Xtensa simulator, and exits with its status. */
#include "app_blob.h"

static uint32_t arena[(APP_ARENA_BYTES + 3) / 4];
uint32_t stack[2048] __attribute__((aligned(16)));

/* The LX106 toolchain leaves division to the chip's ROM. */
uint32_t __udivsi3(uint32_t dividend, uint32_t divisor)
{
    uint32_t quotient = 0;

    for (int shift = 31; shift >= 0; shift--) {
        if (dividend >> shift >= divisor) {
            dividend -= divisor << shift;
            quotient |= 1u << shift;
        }
    }
    return quotient;
}

uint32_t __umodsi3(uint32_t dividend, uint32_t divisor)
{
    return dividend - __udivsi3(dividend, divisor) * divisor;
}

int32_t run_self_test(void)
{
    return app_self_test(arena, sizeof arena);
}

__asm__(".text\n .literal_position\n .align 4\n .global _start\n"
        "_start: movi a1, stack + 8192\n call0 run_self_test\n mov a3, a2\n movi a2, 1\n simcall");
