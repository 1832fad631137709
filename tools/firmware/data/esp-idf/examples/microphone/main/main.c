/* Written by dmhmm firmware; edit a copy. Prints the wake words and commands from an I2S or PDM
 * microphone on the left channel. Select the type and the pins with idf.py menuconfig. */
#include <stdio.h>

#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "sdkconfig.h"
#ifdef CONFIG_MICROPHONE_PDM
#include "driver/i2s_pdm.h"
#else
#include "driver/i2s_std.h"
#endif

#include "dmhmm.h"
#include "dmhmm_audio.h"
#include "@{name}_blob.h"

#define PRINT printf

@stream

#ifdef CONFIG_MICROPHONE_PDM
typedef int16_t microphone_word;
#define write_ring dmhmm_ring_write_samples

static esp_err_t configure_channel(i2s_chan_handle_t channel)
{
    i2s_pdm_rx_config_t config = {
        .clk_cfg = I2S_PDM_RX_CLK_DEFAULT_CONFIG(@{NAME}_SAMPLE_RATE),
        .slot_cfg = I2S_PDM_RX_SLOT_DEFAULT_CONFIG(I2S_DATA_BIT_WIDTH_16BIT, I2S_SLOT_MODE_MONO),
        .gpio_cfg = {.clk = CONFIG_MICROPHONE_CLOCK_GPIO, .din = CONFIG_MICROPHONE_DATA_GPIO},
    };
    return i2s_channel_init_pdm_rx_mode(channel, &config);
}
#else
typedef int32_t microphone_word;
#define write_ring dmhmm_ring_write_words

static esp_err_t configure_channel(i2s_chan_handle_t channel)
{
    i2s_std_config_t config = {
        .clk_cfg = I2S_STD_CLK_DEFAULT_CONFIG(@{NAME}_SAMPLE_RATE),
        .slot_cfg = I2S_STD_PHILIPS_SLOT_DEFAULT_CONFIG(I2S_DATA_BIT_WIDTH_32BIT, I2S_SLOT_MODE_MONO),
        .gpio_cfg = {
            .mclk = I2S_GPIO_UNUSED,
            .bclk = CONFIG_MICROPHONE_CLOCK_GPIO,
            .ws = CONFIG_MICROPHONE_WORD_SELECT_GPIO,
            .dout = I2S_GPIO_UNUSED,
            .din = CONFIG_MICROPHONE_DATA_GPIO,
        },
    };
    config.slot_cfg.slot_mask = I2S_STD_SLOT_LEFT;
    return i2s_channel_init_std_mode(channel, &config);
}
#endif

/* A task that preempts the decoder, because the driver's own buffers are short. */
static void capture_samples(void *channel)
{
    static microphone_word words[@{NAME}_FRAME_SAMPLES];

    for (;;) {
        size_t byte_count;
        ESP_ERROR_CHECK(i2s_channel_read(channel, words, sizeof words, &byte_count, 1000));
        write_ring(&ring, &converter, words, (int32_t)(byte_count / sizeof *words), 1);
    }
}

void app_main(void)
{
    i2s_chan_config_t config = I2S_CHANNEL_DEFAULT_CONFIG(I2S_NUM_0, I2S_ROLE_MASTER);
    i2s_chan_handle_t channel;

    PRINT("Self-test: %s\n", dmhmm_describe(@{name}_self_test(arena, sizeof arena)));
    if (!start_decoder(8 * sizeof(microphone_word), CONFIG_MICROPHONE_GAIN * DMHMM_UNITY_GAIN_Q4))
        return;
    ESP_ERROR_CHECK(i2s_new_channel(&config, NULL, &channel));
    ESP_ERROR_CHECK(configure_channel(channel));
    ESP_ERROR_CHECK(i2s_channel_enable(channel));
    if (xTaskCreate(capture_samples, "microphone", 4096, channel, 10, NULL) != pdPASS) {
        PRINT("Cannot create the microphone task\n");
        return;
    }
    for (;;) {
        decode_pending_samples();
        vTaskDelay(1);
    }
}
