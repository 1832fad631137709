/* Written by dmhmm firmware; edit a copy. Transcribes a file of raw 16-bit samples,
 * mono at @sample_rate Hz. On a board, replace fread with your microphone's driver. */
#include <stdio.h>

#include "dmhmm.h"
#include "@{name}_blob.h"

#define PRINT printf

static uint32_t arena[(@{NAME}_ARENA_BYTES + 3) / 4];

@handle_result

int main(int argc, char **argv)
{
    const char *path = argc > 1 ? argv[1] : "audio.raw";
    dmhmm_status status = dmhmm_init(arena, sizeof arena, @{name}_blob, sizeof @{name}_blob);
    int16_t samples[@{NAME}_FRAME_SAMPLES];
    int32_t count;
    FILE *audio;

    if (status != DMHMM_OK) {
        fprintf(stderr, "Cannot use the blob: %s\n", dmhmm_describe(status));
        return 1;
    }
    if (!(audio = fopen(path, "rb"))) {
        perror(path);
        return 1;
    }
    while ((count = (int32_t)fread(samples, sizeof *samples, @{NAME}_FRAME_SAMPLES, audio)) > 0) {
        for (int32_t taken = 0; taken < count;) {
            taken += dmhmm_feed(arena, samples + taken, count - taken);
            handle_result();
        }
    }
    dmhmm_finish(arena);
    handle_result();
    return fclose(audio);
}
