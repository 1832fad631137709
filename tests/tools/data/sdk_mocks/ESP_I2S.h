#pragma once
#include "driver/i2s_std.h"

typedef enum { I2S_MODE_STD } i2s_mode_t;

struct I2SClass {
    void setPins(int8_t, int8_t, int8_t, int8_t = -1, int8_t = -1) {}
    bool begin(i2s_mode_t, uint32_t rate, i2s_data_bit_width_t bits, i2s_slot_mode_t, int8_t = -1)
    {
        return !mock_start_microphone(rate, bits);
    }
    size_t readBytes(char *buffer, size_t size) { return mock_read_block(buffer, size); }
};
