#pragma once
#include "Arduino.h"

/* Arduino-Pico's class, which always delivers both channels. */
class I2S {
    int bits = 16;
    bool is_left_next = true;

public:
    I2S(PinMode) {}
    bool setBCLK(uint8_t) { return true; }
    bool setDATA(uint8_t) { return true; }
    bool setBitsPerSample(int count) { return (bits = count) != 0; }
    bool begin(long rate) { return !mock_start_microphone(rate, bits); }
    void onReceive(void (*handler)(void)) { mock_set_interrupt(handler); }
    size_t read(int32_t *word, bool)
    {
        *word = INT32_MAX;
        if (is_left_next && !mock_read_block(word, sizeof *word))
            return 0;
        is_left_next = !is_left_next;
        return 1;
    }
};
