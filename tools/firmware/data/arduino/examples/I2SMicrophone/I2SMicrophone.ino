/* Written by dmhmm firmware; edit a copy. Prints the wake words and commands from an I2S microphone
 * on the left channel, such as an INMP441 with L/R grounded. For the ESP32 family (core 3.0 or
 * later), and the RP2040 and RP2350 (Arduino-Pico). */
#include <stdio.h>

#if defined ARDUINO_ARCH_ESP32
#include <ESP_I2S.h>
#elif defined ARDUINO_ARCH_RP2040 && !defined ARDUINO_ARCH_MBED
#include <I2S.h>
#else
#error "This example needs the ESP32 or the Arduino-Pico core; see the PDMMicrophone example"
#endif
#include <dmhmm.h>
#include <dmhmm_audio.h>
#include <@{name}_blob.h>

#define BIT_CLOCK_PIN 4
#define WORD_SELECT_PIN 5 /* Arduino-Pico requires BIT_CLOCK_PIN + 1 */
#define DATA_PIN 18
/* 18 dB, because speech at 1 m is near -60 dBFS on a MEMS microphone. */
#define GAIN_Q4 (8 * DMHMM_UNITY_GAIN_Q4)

@serial_print

@stream

#if defined ARDUINO_ARCH_ESP32
static I2SClass microphone;

/* A task that preempts loop(), because the driver's own buffers are short. */
static void capture_samples(void *)
{
    static int32_t words[@{NAME}_FRAME_SAMPLES];

    for (;;) {
        size_t byte_count = microphone.readBytes((char *)words, sizeof words);
        dmhmm_ring_write_words(&ring, &converter, words, (int32_t)(byte_count / 4), 1);
    }
}

static bool start_microphone()
{
    microphone.setPins(BIT_CLOCK_PIN, WORD_SELECT_PIN, -1, DATA_PIN);
    return microphone.begin(I2S_MODE_STD, @{NAME}_SAMPLE_RATE, I2S_DATA_BIT_WIDTH_32BIT,
                            I2S_SLOT_MODE_MONO, I2S_STD_SLOT_LEFT) &&
           xTaskCreate(capture_samples, "microphone", 4096, NULL, 10, NULL) == pdPASS;
}
#else
static I2S microphone(INPUT);

/* Runs in the DMA interrupt. A DMA buffer holds whole pairs of left and right words. */
static void capture_samples()
{
    int32_t left, right;

    while (microphone.read(&left, false) && microphone.read(&right, false))
        dmhmm_ring_write_words(&ring, &converter, &left, 1, 1);
}

static bool start_microphone()
{
    microphone.onReceive(capture_samples);
    return microphone.setBCLK(BIT_CLOCK_PIN) && microphone.setDATA(DATA_PIN) &&
           microphone.setBitsPerSample(32) && microphone.begin(@{NAME}_SAMPLE_RATE);
}
#endif

void setup()
{
    Serial.begin(115200);
    while (!start_decoder(32, GAIN_Q4) || !start_microphone()) {
        PRINT("Cannot start the decoder or the microphone\n");
        delay(2000);
    }
}

void loop()
{
    decode_pending_samples();
    delay(1);
}
