#pragma once
#include "i2s_common.h"

enum { I2S_STD_SLOT_LEFT = 1, I2S_STD_SLOT_BOTH = 3 };
typedef struct {
    struct { uint32_t sample_rate_hz; } clk_cfg;
    struct { i2s_data_bit_width_t data_bit_width; int slot_mode, slot_mask; } slot_cfg;
    struct { int mclk, bclk, ws, dout, din; } gpio_cfg;
} i2s_std_config_t;

#define I2S_STD_CLK_DEFAULT_CONFIG(rate) {rate}
#define I2S_STD_PHILIPS_SLOT_DEFAULT_CONFIG(bits, mode) {bits, mode, I2S_STD_SLOT_BOTH}

static inline esp_err_t i2s_channel_init_std_mode(i2s_chan_handle_t channel,
                                                  const i2s_std_config_t *config)
{
    mock_start_microphone(config->clk_cfg.sample_rate_hz, config->slot_cfg.data_bit_width);
    return !channel || config->slot_cfg.slot_mask != I2S_STD_SLOT_LEFT;
}
