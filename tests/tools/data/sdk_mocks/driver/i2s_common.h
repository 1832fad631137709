#pragma once
#include <stdlib.h>

#include "microphone.h"

typedef int esp_err_t;
typedef struct i2s_channel_obj_t *i2s_chan_handle_t;
typedef enum { I2S_DATA_BIT_WIDTH_16BIT = 16, I2S_DATA_BIT_WIDTH_32BIT = 32 } i2s_data_bit_width_t;
typedef enum { I2S_SLOT_MODE_MONO = 1 } i2s_slot_mode_t;
typedef struct { int id, role; } i2s_chan_config_t;
enum { I2S_NUM_0, I2S_ROLE_MASTER, I2S_GPIO_UNUSED = -1 };

#define I2S_CHANNEL_DEFAULT_CONFIG(id, role) {id, role}
#define ESP_ERROR_CHECK(call) do { if (call) abort(); } while (0)

static inline esp_err_t i2s_new_channel(const i2s_chan_config_t *config, i2s_chan_handle_t *output,
                                        i2s_chan_handle_t *input)
{
    *input = (i2s_chan_handle_t)config;
    return output != NULL;
}

static inline esp_err_t i2s_channel_enable(i2s_chan_handle_t channel) { return !channel; }

static inline esp_err_t i2s_channel_read(i2s_chan_handle_t channel, void *buffer, size_t size,
                                         size_t *byte_count, uint32_t timeout_ms)
{
    *byte_count = mock_read_block(buffer, size);
    return !channel || !timeout_ms;
}
