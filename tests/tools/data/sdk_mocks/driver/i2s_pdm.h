#pragma once
#include "i2s_common.h"

typedef struct {
    struct { uint32_t sample_rate_hz; } clk_cfg;
    struct { i2s_data_bit_width_t data_bit_width; int slot_mode; } slot_cfg;
    struct { int clk, din; } gpio_cfg;
} i2s_pdm_rx_config_t;

#define I2S_PDM_RX_CLK_DEFAULT_CONFIG(rate) {rate}
#define I2S_PDM_RX_SLOT_DEFAULT_CONFIG(bits, mode) {bits, mode}

static inline esp_err_t i2s_channel_init_pdm_rx_mode(i2s_chan_handle_t channel,
                                                     const i2s_pdm_rx_config_t *config)
{
    mock_start_microphone(config->clk_cfg.sample_rate_hz, config->slot_cfg.data_bit_width);
    return !channel;
}
