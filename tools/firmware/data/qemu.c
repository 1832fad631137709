/* Written by dmhmm firmware. Minimal startup code for QEMU's MPS2 boards. */
#include <stdint.h>
#include <stdlib.h>

void _start(void);

static void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* a hard-float C library needs the FPU on */
#endif
    _start();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t stack_top;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {@qemu_address + 0x400000, reset, abort, abort};
