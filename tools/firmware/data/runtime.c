/* Minimal versions of the Cortex-M0 compiler runtime helpers, for the emulator's image. */

typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;

#define HELPER(name) __attribute__((section(".text." #name))) name

#ifdef __ARM_ARCH_6M__
/* Returns the quotient in r0 and the remainder in r1. */
uint64_t HELPER(__aeabi_uidivmod)(uint32_t dividend, uint32_t divisor)
{
    uint32_t quotient = 0;
    int shift = 0;
    while (shift < 31 && dividend >> (shift + 1) >= divisor)
        shift++;
    for (; shift >= 0; shift--) {
        quotient <<= 1;
        if (dividend >> shift >= divisor) {
            dividend -= divisor << shift;
            quotient++;
        }
    }
    return (uint64_t)dividend << 32 | quotient;
}

uint32_t HELPER(__aeabi_uidiv)(uint32_t dividend, uint32_t divisor)
{
    return (uint32_t)__aeabi_uidivmod(dividend, divisor);
}
#endif
