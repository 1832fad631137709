#include "microphone.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

static int16_t block[MOCK_BLOCK_SAMPLES];
static size_t block_index, word_bytes;
static void (*interrupt_handler)(void), (*task_function)(void *), *task_argument;
static jmp_buf scheduler;

int mock_start_microphone(long sample_rate, int word_bits)
{
    if (sample_rate != 16000)
        exit(2);
    word_bytes = (size_t)word_bits / 8;
    return 0;
}

size_t mock_read_block(void *buffer, size_t size)
{
    size_t count = 0;

    if (task_function && block_index == MOCK_BLOCK_SAMPLES)
        longjmp(scheduler, 1); /* the examples' tasks keep no state between blocks */
    for (; count < size / word_bytes && block_index < MOCK_BLOCK_SAMPLES; count++) {
        if (word_bytes == 2)
            ((int16_t *)buffer)[count] = block[block_index++];
        else
            ((int32_t *)buffer)[count] = block[block_index++] * 65536;
    }
    return count * word_bytes;
}

void mock_set_interrupt(void (*handler)(void))
{
    interrupt_handler = handler;
}

void mock_create_task(void (*task)(void *), void *argument)
{
    task_function = task;
    task_argument = argument;
}

void mock_sleep(void)
{
    if (fread(block, sizeof block, 1, stdin) != 1)
        exit(0);
    block_index = 0;
    if (!word_bytes)
        return;
    if (interrupt_handler)
        interrupt_handler();
    else if (!setjmp(scheduler))
        task_function(task_argument);
}

#ifdef MOCK_ESP_IDF
void app_main(void);

int main(void)
{
    app_main();
    return 1;
}
#endif
