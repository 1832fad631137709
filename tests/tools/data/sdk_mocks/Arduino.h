#pragma once
#include <stdio.h>

#include "microphone.h"
#ifdef ARDUINO_ARCH_ESP32
#include "freertos/task.h"
#endif

enum PinMode { INPUT, OUTPUT };

static struct {
    void begin(unsigned long) {}
    size_t print(const char *text) { return (size_t)fputs(text, stdout); }
} Serial;

static inline unsigned long millis() { return 0; }
static inline void delay(unsigned long) { mock_sleep(); }
void setup();
void loop();

int main()
{
    setup();
    for (;;)
        loop();
}
