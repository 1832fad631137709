/* With WORD_BITS GAIN_Q4: converts 32-bit words on standard input to samples on standard output.
 * With no arguments: checks the ring buffer, against a mock decoder that records its input. */
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "dmhmm_audio.h"

#define FRAME_SAMPLES 16
#define RESULT_INTERVAL 37
#define STREAM_SAMPLES 300000

static int16_t storage[101], received[STREAM_SAMPLES];
static int32_t received_count;
static dmhmm_ring ring;

int32_t dmhmm_frame_samples(const void *arena)
{
    (void)arena;
    return FRAME_SAMPLES;
}

int32_t dmhmm_get_result(const void *arena, dmhmm_result *result)
{
    (void)arena, (void)result;
    return received_count % RESULT_INTERVAL == 0;
}

int32_t dmhmm_feed(void *arena, const int16_t *samples, int32_t count)
{
    int32_t consumed = 0;

    assert(count > 0 && count <= FRAME_SAMPLES);
    do
        received[received_count++] = samples[consumed++];
    while (consumed < count && !dmhmm_get_result(arena, NULL));
    return consumed;
}

static void check_overflow_and_stride(void)
{
    const int16_t stereo[] = {1, -1, 2, -2, 3, -3, 4, -4};

    dmhmm_ring_init(&ring, storage, 3);
    assert(dmhmm_ring_write_samples(&ring, NULL, stereo, -1, 1) == 0);
    assert(dmhmm_ring_write_samples(&ring, NULL, stereo + 1, 4, 2) == 3);
    assert(dmhmm_ring_write_samples(&ring, NULL, stereo, 2, 1) == 0);
    assert(ring.lost_count == 3 && ring.peak_count == 3 && dmhmm_ring_count(&ring) == 3);
    assert(dmhmm_feed_ring(NULL, &ring) == 0 && dmhmm_ring_count(&ring) == 0);
    assert(received_count == 3 && received[0] == -1 && received[1] == -2 && received[2] == -3);
}

static void *write_stream(void *unused)
{
    int16_t block[23];

    for (int32_t written = 0; written < STREAM_SAMPLES;) {
        int32_t count = STREAM_SAMPLES - written < 23 ? 1 : 1 + written % 23;
        for (int32_t index = 0; index < count; index++)
            block[index] = (int16_t)((written + index) % 32749);
        if (!(count = dmhmm_ring_write_samples(&ring, NULL, block, count, 1)))
            sched_yield();
        written += count;
    }
    return unused;
}

static void check_concurrent_writer(void)
{
    pthread_t writer;
    int32_t result_count = 0;

    received_count = 0;
    dmhmm_ring_init(&ring, storage, sizeof storage / sizeof *storage);
    assert(pthread_create(&writer, NULL, write_stream, NULL) == 0);
    while (received_count < STREAM_SAMPLES) {
        if (dmhmm_feed_ring(NULL, &ring))
            result_count++;
        else
            sched_yield();
    }
    pthread_join(writer, NULL);
    assert(result_count == STREAM_SAMPLES / RESULT_INTERVAL);
    for (int32_t index = 0; index < STREAM_SAMPLES; index++)
        assert(received[index] == index % 32749);
}

int main(int argc, char **argv)
{
    dmhmm_converter converter;
    int32_t word;

    if (argc == 1) {
        check_overflow_and_stride();
        check_concurrent_writer();
        return puts("passed") < 0;
    }
    if (dmhmm_converter_init(&converter, atoi(argv[1]), atoi(argv[2])) != DMHMM_OK)
        return puts("invalid") < 0;
    while (fread(&word, sizeof word, 1, stdin))
        printf("%d\n", dmhmm_convert_word(&converter, word));
    return printf("%lu\n", (unsigned long)converter.clipped_count) < 0;
}
