/* Written by dmhmm firmware. The path from a microphone to the decoder: sample conversion, and a
 * ring buffer between an interrupt and the main loop. C99, usable from C++. MIT licence. */
#ifndef DMHMM_AUDIO_H
#define DMHMM_AUDIO_H

#include "dmhmm.h"

/* Orders memory accesses, also between cores. Define it first to use your platform's barrier. */
#ifndef DMHMM_MEMORY_BARRIER
#if defined __GNUC__ || defined __clang__
#define DMHMM_MEMORY_BARRIER() __atomic_thread_fence(__ATOMIC_ACQ_REL)
#else
#error "Define DMHMM_MEMORY_BARRIER() for this compiler, for example as CMSIS's __DMB()"
#endif
#endif

/* ---- Conversion: a microphone's words to 16-bit samples, with DC removal and gain ------------ */

/* The gain, in Q4, that maps the word's full scale to the sample's. Each doubling adds 6 dB. */
#define DMHMM_UNITY_GAIN_Q4 16
#define DMHMM_MAX_GAIN_Q4 4096

typedef struct {
    uint32_t shift;         /* moves the sign bit to bit 31 */
    uint32_t gain_q4;
    uint32_t max_magnitude; /* of a 24-bit value that does not clip */
    uint32_t offset_q8;     /* the DC estimate, as a 24-bit offset-binary value in Q8 */
    uint32_t has_offset;
    uint32_t clipped_count; /* samples saturated so far; if it grows during speech, lower the gain */
} dmhmm_converter;

/* `word_bits`, from 8 to 32, counts the bits up to and including the sign bit; higher ones are
 * ignored. It is 32 for left-aligned I2S words of any resolution, 24 for right-aligned 24-bit words
 * and 16 for PCM from a PDM peripheral. `gain_q4` is from 1 to DMHMM_MAX_GAIN_Q4.
 * Returns DMHMM_ERROR_SETTING if either is out of range. */
static inline dmhmm_status dmhmm_converter_init(dmhmm_converter *converter, int32_t word_bits,
                                                int32_t gain_q4)
{
    if (word_bits < 8 || word_bits > 32 || gain_q4 < 1 || gain_q4 > DMHMM_MAX_GAIN_Q4)
        return DMHMM_ERROR_SETTING;
    converter->shift = (uint32_t)(32 - word_bits);
    converter->gain_q4 = (uint32_t)gain_q4;
    converter->max_magnitude = (UINT32_C(32767) << 12) / converter->gain_q4;
    converter->offset_q8 = converter->has_offset = converter->clipped_count = 0;
    return DMHMM_OK;
}

/* Converts one word. The DC filter is a one-pole high-pass at sample rate / 1600 (10 Hz at 16 kHz)
 * and starts from the first word. It precedes the gain, so an offset uses no headroom. */
static inline int16_t dmhmm_convert_word(dmhmm_converter *converter, int32_t word)
{
    uint32_t value = (((uint32_t)word << converter->shift) ^ UINT32_C(0x80000000)) >> 8;
    uint32_t offset, magnitude;
    int32_t sample = 32767;

    if (!converter->has_offset) {
        converter->offset_q8 = value << 8;
        converter->has_offset = 1;
    }
    offset = converter->offset_q8 >> 8;
    converter->offset_q8 += value - offset;
    magnitude = value < offset ? offset - value : value - offset;
    if (magnitude <= converter->max_magnitude)
        sample = (int32_t)((magnitude * converter->gain_q4 + 2048) >> 12);
    else
        converter->clipped_count++;
    return (int16_t)(value < offset ? -sample : sample);
}

/* ---- Ring buffer: lock-free for one writer and one reader ------------------------------------ */

typedef struct {
    int16_t *samples;
    int32_t capacity;
    /* Both count modulo 2 * capacity, which distinguishes a full buffer from an empty one. */
    volatile int32_t write_index, read_index;
    volatile uint32_t lost_count; /* samples dropped because the buffer was full */
    volatile int32_t peak_count;  /* the highest occupancy so far, for choosing the capacity */
} dmhmm_ring;

/* `samples` has `capacity` elements, from 1 to 2^29. Call it before starting the microphone. */
static inline void dmhmm_ring_init(dmhmm_ring *ring, int16_t *samples, int32_t capacity)
{
    ring->samples = samples;
    ring->capacity = capacity;
    ring->write_index = 0;
    ring->read_index = 0;
    ring->lost_count = 0;
    ring->peak_count = 0;
}

/* Returns the number of samples that are written and not yet decoded. */
static inline int32_t dmhmm_ring_count(const dmhmm_ring *ring)
{
    int32_t count = ring->write_index;

    count -= ring->read_index;
    DMHMM_MEMORY_BARRIER();
    return count < 0 ? count + 2 * ring->capacity : count;
}

/* Internal. Returns `index` modulo `modulus`, for an `index` below 2 * `modulus`. */
static inline int32_t dmhmm_wrap_index_(int32_t index, int32_t modulus)
{
    return index < modulus ? index : index - modulus;
}

/* Internal. Appends `words` if it is not null, else `samples`. */
static inline int32_t dmhmm_ring_append_(dmhmm_ring *ring, dmhmm_converter *converter,
                                         const int32_t *words, const int16_t *samples,
                                         int32_t count, int32_t stride)
{
    int32_t capacity = ring->capacity, used = dmhmm_ring_count(ring);
    int32_t offset = dmhmm_wrap_index_(ring->write_index, capacity);

    if (count <= 0)
        return 0;
    if (count > capacity - used) {
        ring->lost_count = ring->lost_count + (uint32_t)(count - (capacity - used));
        count = capacity - used;
    }
    for (int32_t index = 0; index < count * stride; index += stride) {
        int32_t word = words ? words[index] : samples[index];
        ring->samples[offset] = converter ? dmhmm_convert_word(converter, word) : (int16_t)word;
        offset = dmhmm_wrap_index_(offset + 1, capacity);
    }
    if (used + count > ring->peak_count)
        ring->peak_count = used + count;
    DMHMM_MEMORY_BARRIER();
    ring->write_index = dmhmm_wrap_index_(ring->write_index + count, 2 * capacity);
    return count;
}

/* For the writer. Converts and appends `count` words: words[0], words[stride] and so on. Use a
 * `stride` of 1 for mono and 2 for one channel of stereo. Returns the number stored; the rest are
 * dropped and added to lost_count. */
static inline int32_t dmhmm_ring_write_words(dmhmm_ring *ring, dmhmm_converter *converter,
                                             const int32_t *words, int32_t count, int32_t stride)
{
    return dmhmm_ring_append_(ring, converter, words, 0, count, stride);
}

/* The same for 16-bit samples. With a null `converter` they are stored unchanged. */
static inline int32_t dmhmm_ring_write_samples(dmhmm_ring *ring, dmhmm_converter *converter,
                                               const int16_t *samples, int32_t count,
                                               int32_t stride)
{
    return dmhmm_ring_append_(ring, converter, 0, samples, count, stride);
}

/* For the reader. Feeds the decoder the samples that `ring` holds at the call, releasing them a
 * frame at a time. Returns 1 as soon as a result is ready: read it, then call again. Returns 0 when
 * those samples are decoded. */
static inline int32_t dmhmm_feed_ring(void *arena, dmhmm_ring *ring)
{
    int32_t remaining = dmhmm_ring_count(ring), frame_samples = dmhmm_frame_samples(arena);
    dmhmm_result result;

    while (remaining > 0) {
        int32_t offset = dmhmm_wrap_index_(ring->read_index, ring->capacity);
        int32_t count = remaining < frame_samples ? remaining : frame_samples;

        if (count > ring->capacity - offset)
            count = ring->capacity - offset;
        count = dmhmm_feed(arena, ring->samples + offset, count);
        remaining -= count;
        DMHMM_MEMORY_BARRIER();
        ring->read_index = dmhmm_wrap_index_(ring->read_index + count, 2 * ring->capacity);
        if (dmhmm_get_result(arena, &result))
            return 1;
    }
    return 0;
}

#endif
