/* Written by dmhmm firmware; edit a copy. Prints the wake words and commands from the board's PDM
 * microphone, for example on the Nano 33 BLE Sense or the Nano RP2040 Connect. */
#include <stdio.h>

#include <PDM.h>
#include <dmhmm.h>
#include <dmhmm_audio.h>
#include <@{name}_blob.h>

#define GAIN_Q4 DMHMM_UNITY_GAIN_Q4

@serial_print

@stream

/* Runs in the PDM interrupt. */
static void capture_samples()
{
    static int16_t samples[256];
    int byte_count;

    while ((byte_count = PDM.read(samples, sizeof samples)) > 0)
        dmhmm_ring_write_samples(&ring, &converter, samples, byte_count / 2, 1);
}

void setup()
{
    Serial.begin(115200);
    PDM.onReceive(capture_samples);
    while (!start_decoder(16, GAIN_Q4) || !PDM.begin(1, @{NAME}_SAMPLE_RATE)) {
        PRINT("Cannot start the decoder or the microphone\n");
        delay(2000);
    }
}

void loop()
{
    decode_pending_samples();
    delay(1);
}
