/* The mocks in this directory declare what the examples use of each SDK, and run on the host.
 * Their microphone is standard input. Time advances by one block whenever the example sleeps. */
#ifndef MICROPHONE_H
#define MICROPHONE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MOCK_BLOCK_SAMPLES 80

/* Exits unless `sample_rate` is 16000. Returns 0. */
int mock_start_microphone(long sample_rate, int word_bits);
/* Copies up to `size` bytes of the current block. A task that finds none is suspended. */
size_t mock_read_block(void *buffer, size_t size);
void mock_set_interrupt(void (*handler)(void));
void mock_create_task(void (*task)(void *), void *argument);
/* Delivers one block to the interrupt handler or the task. Exits at the end of the input. */
void mock_sleep(void);

#ifdef __cplusplus
}
#endif

#endif
