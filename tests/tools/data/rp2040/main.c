/* Bare-metal firmware for run.js: an interrupt fills the ring buffer, and the main loop decodes. */
#include <stdio.h>

#include "app_blob.h"
#include "dmhmm_audio.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40034000)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define DMA_IRQ 11
/* run.js stands in for the DMA controller: it writes a word count, 0 at the end, and the words. */
#define DMA_BUFFER ((const int32_t *)0x20041000)

static uint32_t arena[(APP_ARENA_BYTES + 3) / 4];
static int16_t ring_samples[RING_SAMPLES];
static dmhmm_ring ring;
static dmhmm_converter converter;
static volatile int is_finished;

static void handle_dma_interrupt(void)
{
    is_finished = DMA_BUFFER[0] == 0;
    dmhmm_ring_write_words(&ring, &converter, DMA_BUFFER + 1, DMA_BUFFER[0], 1);
}

static void print_line(const char *text, int32_t first, int32_t second)
{
    char line[300];

    snprintf(line, sizeof line, "%s,%ld,%ld\n", text, (long)first, (long)second);
    for (const char *character = line; *character; character++)
        UART_DATA = (uint32_t)*character;
}

static void handle_reset(void)
{
    dmhmm_result result;
    char text[256];

    dmhmm_init(arena, sizeof arena, app_blob, sizeof app_blob);
    dmhmm_converter_init(&converter, 32, DMHMM_UNITY_GAIN_Q4);
    dmhmm_ring_init(&ring, ring_samples, RING_SAMPLES);
    NVIC_ENABLE = 1u << DMA_IRQ;
    while (!is_finished || dmhmm_ring_count(&ring)) {
        if (dmhmm_ring_count(&ring) == 0)
            __asm__ volatile("wfi");
        while (dmhmm_feed_ring(arena, &ring)) {
            dmhmm_get_result(arena, &result);
            dmhmm_get_text(arena, text, sizeof text);
            print_line(text, result.confidence, result.cost);
        }
    }
    print_line("ring", (int32_t)ring.lost_count, ring.peak_count);
    __asm__ volatile("bkpt");
}

extern char decoder_start[], decoder_end[];

/* Entries 4 and 5 are reserved on this core. They give run.js the decoder's address range. */
__attribute__((section(".vectors"), used)) static const void *const vectors[17 + DMA_IRQ] = {
    (void *)0x20041000, handle_reset, [4] = decoder_start, decoder_end,
    [16 + DMA_IRQ] = handle_dma_interrupt,
};
