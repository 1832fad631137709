/* Written by dmhmm firmware; edit a copy. Decodes a stored clip, checks the outcome against the
 * host's, and prints the time taken. It needs no microphone. */
#include <stdio.h>

#include <dmhmm.h>
#include <@{name}_blob.h>

@serial_print

static uint32_t arena[(@{NAME}_ARENA_BYTES + 3) / 4];

void setup()
{
    Serial.begin(115200);
}

void loop()
{
    const unsigned long clip_ms = 1000UL * @{NAME}_SELF_TEST_SAMPLES / @{NAME}_SAMPLE_RATE;
    const unsigned long start_ms = millis();
    const dmhmm_status status = @{name}_self_test(arena, sizeof arena);
    const unsigned long elapsed_ms = millis() - start_ms;

    PRINT("Self-test: %s; %lu ms for %lu ms of audio\n", dmhmm_describe(status), elapsed_ms, clip_ms);
    delay(2000);
}
