/* Written by dmhmm firmware; edit a copy. Prints the wake words and commands from the PDM
 * microphone that the devicetree labels dmic_dev. */
#include <zephyr/audio/dmic.h>
#include <zephyr/kernel.h>

#include "dmhmm.h"
#include "dmhmm_audio.h"
#include "@{name}_blob.h"

#define PRINT printk
/* 18 dB, because speech at 1 m is near -60 dBFS on a MEMS microphone. */
#define GAIN_Q4 (8 * DMHMM_UNITY_GAIN_Q4)
#define BLOCK_BYTES 512

@stream

static const struct device *const microphone = DEVICE_DT_GET(DT_NODELABEL(dmic_dev));
K_MEM_SLAB_DEFINE_STATIC(blocks, BLOCK_BYTES, 4, 4);
K_THREAD_STACK_DEFINE(capture_stack, 1024);
static struct k_thread capture_thread;

/* A thread that preempts the decoder, because the driver's own queue is short. */
static void capture_samples(void *unused1, void *unused2, void *unused3)
{
    void *block;
    size_t byte_count;
    int error;

    ARG_UNUSED(unused1);
    ARG_UNUSED(unused2);
    ARG_UNUSED(unused3);
    while ((error = dmic_read(microphone, 0, &block, &byte_count, 1000)) == 0) {
        dmhmm_ring_write_samples(&ring, &converter, block, (int32_t)(byte_count / 2), 1);
        k_mem_slab_free(&blocks, block);
    }
    PRINT("dmic_read failed with error %d\n", error);
}

static int start_microphone(void)
{
    struct pcm_stream_cfg stream = {
        .pcm_rate = @{NAME}_SAMPLE_RATE,
        .pcm_width = 16,
        .block_size = BLOCK_BYTES,
        .mem_slab = &blocks,
    };
    struct dmic_cfg config = {
        /* The clock rates and duty cycles that the microphone accepts; see its data sheet. */
        .io = {.min_pdm_clk_freq = 1000000, .max_pdm_clk_freq = 3250000,
               .min_pdm_clk_dc = 40, .max_pdm_clk_dc = 60},
        .streams = &stream,
        .channel = {.req_chan_map_lo = dmic_build_channel_map(0, 0, PDM_CHAN_LEFT),
                    .req_num_chan = 1, .req_num_streams = 1},
    };

    return device_is_ready(microphone) && dmic_configure(microphone, &config) == 0 &&
           dmic_trigger(microphone, DMIC_TRIGGER_START) == 0;
}

int main(void)
{
#ifdef CONFIG_DMHMM_SELF_TEST
    PRINT("Self-test: %s\n", dmhmm_describe(@{name}_self_test(arena, sizeof arena)));
#endif
    if (!start_decoder(16, GAIN_Q4) || !start_microphone()) {
        PRINT("Cannot start the decoder or the microphone\n");
        return 0;
    }
    k_thread_create(&capture_thread, capture_stack, K_THREAD_STACK_SIZEOF(capture_stack),
                    capture_samples, NULL, NULL, NULL, K_PRIO_COOP(1), 0, K_NO_WAIT);
    for (;;) {
        decode_pending_samples();
        k_msleep(5);
    }
}
