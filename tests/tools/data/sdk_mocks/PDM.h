#pragma once
#include "microphone.h"

static struct {
    int begin(int channels, int rate) { return channels == 1 && !mock_start_microphone(rate, 16); }
    int read(void *buffer, size_t size) { return (int)mock_read_block(buffer, size); }
    void onReceive(void (*handler)(void)) { mock_set_interrupt(handler); }
} PDM;
