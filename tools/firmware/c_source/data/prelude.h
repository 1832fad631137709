/* Written by dmhmm firmware. The dmhmm decoder in C99. MIT licence.
 *
 * This file is generated from the decoder's kernels. It has no heap, no floats, no mutable globals
 * and no library calls. It needs a little-endian processor with a 32-bit int.
 *
 * The arena and the blob are accessed through several pointer types. GCC and Clang are told so by
 * MAY_ALIAS; with any other compiler, disable type-based alias analysis for this file.
 *
 * These macros select between variants of the code, and never change a result:
 *   DMHMM_HAS_DSP          1 for the variants that suit Arm's DSP extension, the default with it.
 *   DMHMM_HAS_BYTE_SWAP    1 for the variants that suit REV16, the default on Arm.
 *   DMHMM_MULTIPLY_CYCLES  The assumed cost of a 32-bit multiplication.
 *   DMHMM_NO_BUILTINS      Define it to use the portable definition of every intrinsic.
 */

#include <stdbool.h>
#include <stdint.h>

/* ---- Compiler and target --------------------------------------------------------------------- */

#if defined(__GNUC__) || defined(__clang__)
#define MAY_ALIAS __attribute__((may_alias))
#define MAYBE_UNUSED __attribute__((unused))
#define INLINE static inline __attribute__((always_inline, unused))
#define NO_INLINE static __attribute__((noinline))
#ifndef DMHMM_NO_BUILTINS
#define USE_BUILTINS
#endif
#else
#define MAY_ALIAS
#define MAYBE_UNUSED
#define INLINE static inline
#define NO_INLINE static
#endif

#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* UNROLL is a hint */
#define UNROLL(count) PRAGMA(clang loop unroll_count(count))
#elif defined(__GNUC__) && __GNUC__ >= 8
#define UNROLL(count) PRAGMA(GCC unroll count)
#else
#define UNROLL(count)
#endif

#ifndef DMHMM_HAS_DSP
#ifdef __ARM_FEATURE_SIMD32
#define DMHMM_HAS_DSP 1
#else
#define DMHMM_HAS_DSP 0
#endif
#endif

#if DMHMM_HAS_DSP && defined(USE_BUILTINS) && defined(__ARM_FEATURE_SIMD32)
#define USE_ARM_DSP
#endif

#if defined(USE_BUILTINS) && defined(__arm__) && defined(__ARM_ARCH) && __ARM_ARCH >= 6
#define USE_ARM_ASSEMBLY
#endif

#ifndef DMHMM_HAS_BYTE_SWAP
#ifdef USE_ARM_ASSEMBLY
#define DMHMM_HAS_BYTE_SWAP 1
#else
#define DMHMM_HAS_BYTE_SWAP 0
#endif
#endif

#ifndef DMHMM_MULTIPLY_CYCLES
#ifdef __ARM_ARCH_6M__
#define DMHMM_MULTIPLY_CYCLES 32
#else
#define DMHMM_MULTIPLY_CYCLES 1
#endif
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "dmhmm needs a little-endian processor"
#endif

#define STATIC_ASSERT(name, condition) typedef char assert_##name[(condition) ? 1 : -1]
STATIC_ASSERT(int_has_32_bits, sizeof(int) == 4);
STATIC_ASSERT(right_shift_is_arithmetic, (-8 >> 1) == -4);
STATIC_ASSERT(conversion_to_signed_wraps, (int32_t)0xFFFFFFFEu == -2);

/* ---- Pointers -------------------------------------------------------------------------------- */

typedef int8_t MAY_ALIAS I8;
typedef uint8_t MAY_ALIAS U8;
typedef int16_t MAY_ALIAS I16;
typedef uint16_t MAY_ALIAS U16;
typedef int32_t MAY_ALIAS I32;

/* Storage for a pointer. It is aligned to 4 and has the same size on every target. */
typedef struct MAY_ALIAS {
    I32 words[6];
} PointerSlot;
STATIC_ASSERT(pointer_fits_slot, sizeof(void *) <= sizeof(PointerSlot));

#define SIZE_OF(Type) ((int32_t)sizeof(Type))
#define POINTER_BYTES SIZE_OF(void *)
#define CAST_POINTER(pointer, Type) ((Type *)(void *)(pointer))
#define KEEP_POINTER(pointer, Type) ((Type *)keep_pointer_in_register(pointer))
#define LOAD_POINTER(slot, Type) ((Type *)load_pointer(slot))

#ifdef USE_BUILTINS
typedef struct __attribute__((may_alias, packed, aligned(4))) {
    void *value;
} StoredPointer;

INLINE void *load_pointer(PointerSlot *slot)
{
    return CAST_POINTER(slot, StoredPointer)->value;
}

INLINE void store_pointer(PointerSlot *slot, void *pointer)
{
    CAST_POINTER(slot, StoredPointer)->value = pointer;
}
#else
INLINE void *load_pointer(PointerSlot *slot)
{
    void *pointer = 0;
    for (int32_t i = 0; i < POINTER_BYTES; i++) {
        ((unsigned char *)&pointer)[i] = ((unsigned char *)slot)[i];
    }
    return pointer;
}

INLINE void store_pointer(PointerSlot *slot, void *pointer)
{
    for (int32_t i = 0; i < POINTER_BYTES; i++) {
        ((unsigned char *)slot)[i] = ((unsigned char *)&pointer)[i];
    }
}
#endif

/* Return whether `pointer` is non-null and a multiple of `size`, a power of two. */
INLINE bool is_aligned(const void *pointer, int32_t size)
{
    return pointer != 0 && ((uintptr_t)pointer & (uintptr_t)(size - 1)) == 0;
}

/* ---- Integer operations ---------------------------------------------------------------------- */

INLINE int32_t min32(int32_t left, int32_t right)
{
    return right < left ? right : left;
}

INLINE int32_t max32(int32_t left, int32_t right)
{
    return right > left ? right : left;
}

INLINE int32_t abs32(int32_t value)
{
    return value < 0 ? -value : value;
}

/* Shift left modulo 2**32. Unlike `<<`, it is defined for a negative `value`. */
INLINE int32_t shl32(int32_t value, int32_t bits)
{
    return (int32_t)((uint32_t)value << bits);
}

/* The operands of div32 and mod32 are never negative, and unsigned division is cheaper. */
INLINE int32_t div32(int32_t dividend, int32_t divisor)
{
    return (int32_t)((uint32_t)dividend / (uint32_t)divisor);
}

INLINE int32_t mod32(int32_t dividend, int32_t divisor)
{
    return (int32_t)((uint32_t)dividend % (uint32_t)divisor);
}

INLINE int32_t shift_right_logical(int32_t value, int32_t bits)
{
    return (int32_t)((uint32_t)value >> bits);
}

INLINE int32_t wrapping_add(int32_t left, int32_t right)
{
    return (int32_t)((uint32_t)left + (uint32_t)right);
}

INLINE int32_t wrapping_subtract(int32_t left, int32_t right)
{
    return (int32_t)((uint32_t)left - (uint32_t)right);
}

INLINE int32_t wrapping_multiply(int32_t left, int32_t right)
{
    return (int32_t)((uint32_t)left * (uint32_t)right);
}

/* An optimization barrier: `value` is computed at this point, and is opaque afterwards. */
INLINE int32_t keep_in_register(int32_t value)
{
#ifdef USE_ARM_ASSEMBLY
    __asm__ volatile("" : "+r"(value));
#endif
    return value;
}

/* The same for a pointer. */
INLINE void *keep_pointer_in_register(void *pointer)
{
#ifdef USE_ARM_ASSEMBLY
    __asm__ volatile("" : "+r"(pointer));
#endif
    return pointer;
}

/* A wrapping addition that is not reordered. Thumb-1 keeps `total` in an idle high register. */
INLINE int32_t accumulate_in_register(int32_t total, int32_t value)
{
#if defined(USE_ARM_ASSEMBLY) && defined(__thumb__) && !defined(__thumb2__)
    __asm__ volatile("add %0, %1" : "+h"(total) : "l"(value));
    return total;
#else
    return keep_in_register(wrapping_add(total, value));
#endif
}

/* Add two rows of 16 weights, times their values, to `sums`, whose middle quarters are exchanged. */
INLINE void accumulate_row_pair(I32 *sums, const U8 *row_a, int32_t value_a, const U8 *row_b,
                                int32_t value_b)
{
    int32_t index;
    for (index = 0; index < 16; index++) {
        int32_t unit = (index & 3) | (index & 4) << 1 | (index & 8) >> 1;
        sums[index] = wrapping_add(sums[index], value_a * row_a[unit] + value_b * row_b[unit]);
    }
}

/* Exchange the two bytes of each half of `word`. */
INLINE int32_t swap_adjacent_bytes(int32_t word)
{
#if defined(USE_ARM_ASSEMBLY) && defined(__thumb__) && !defined(__thumb2__)
    int32_t result;
    __asm__("rev16 %0, %1" : "=l"(result) : "l"(word));
    return result;
#elif defined(USE_ARM_ASSEMBLY)
    int32_t result;
    __asm__("rev16 %0, %1" : "=r"(result) : "r"(word));
    return result;
#else
    return ((word >> 8) & 0x00FF00FF) | shl32(word & 0x00FF00FF, 8);
#endif
}

/* Count the leading zero bits of `value`: 32 for zero. ARMv6-M has no instruction for it. */
#if defined(USE_BUILTINS) && !defined(__ARM_ARCH_6M__)
INLINE int32_t count_leading_zeros(int32_t value)
{
    return value ? __builtin_clz((unsigned)value) : 32;
}
#else
NO_INLINE MAYBE_UNUSED int32_t count_leading_zeros(int32_t value)
{
    static const uint8_t nibble_zeros[16] = {4, 3, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0};
    int32_t zeros = 28;
    UNROLL(3)
    for (int32_t step = 16; step >= 4; step >>= 1) {
        if (shift_right_logical(value, step)) {
            value = keep_in_register(shift_right_logical(value, step));
            zeros -= step;
        }
    }
    return zeros + nibble_zeros[value];
}
#endif

/* Return a 16-bit mask with bit i set if `values[i]` is nonzero. */
INLINE int32_t get_nonzero_mask(const I16 *values)
{
#if defined(USE_BUILTINS) && defined(__SSE2__)
    typedef int16_t __attribute__((vector_size(16), aligned(2), may_alias)) Vector;
    const Vector *halves = (const Vector *)(const void *)values;
    return __builtin_ia32_pmovmskb128(__builtin_ia32_packsswb128(halves[0] != 0, halves[1] != 0));
#else
    int32_t mask = 0;
    for (int32_t i = 0; i < 16; i++) {
        mask |= (values[i] != 0) << i;
    }
    return mask;
#endif
}
