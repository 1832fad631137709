#pragma once
#include "../kernel.h"

struct pcm_stream_cfg { uint32_t pcm_rate; uint8_t pcm_width; uint16_t block_size; struct k_mem_slab *mem_slab; };
struct dmic_cfg {
    struct { uint32_t min_pdm_clk_freq, max_pdm_clk_freq; uint8_t min_pdm_clk_dc, max_pdm_clk_dc; } io;
    struct pcm_stream_cfg *streams;
    struct { uint32_t req_chan_map_lo; uint8_t req_num_chan, req_num_streams; } channel;
};
enum { PDM_CHAN_LEFT, DMIC_TRIGGER_START };

static struct k_mem_slab *mock_slab;
#define dmic_build_channel_map(channel, controller, side) (side)
#define dmic_trigger(device, command) ((command) != DMIC_TRIGGER_START)

static inline int dmic_configure(const struct device *device, struct dmic_cfg *config)
{
    mock_slab = config->streams->mem_slab;
    return !device || mock_start_microphone(config->streams->pcm_rate, config->streams->pcm_width);
}

/* Fails if the previous block was not freed. */
static inline int dmic_read(const struct device *device, uint8_t stream, void **block, size_t *size,
                            int32_t timeout_ms)
{
    if (!device || stream || !timeout_ms || mock_slab->is_allocated)
        return -1;
    *size = mock_read_block(*block = mock_slab->block, sizeof mock_slab->block);
    mock_slab->is_allocated = true;
    return 0;
}
