/* Decodes the raw samples in argv[1] with each blob in the other arguments. Every buffer is a
 * separate allocation of the exact size, so that the address sanitizer detects an overrun. */
#include <stdio.h>
#include <stdlib.h>

#include "dmhmm.h"

static void *read_file(const char *path, int32_t *size)
{
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END))
        exit(2);
    size_t length = (size_t)ftell(file);
    void *content = malloc(length);
    rewind(file);
    *size = (int32_t)fread(content, 1, length, file);
    fclose(file);
    return content;
}

static void print_result(const void *arena)
{
    dmhmm_result result;
    dmhmm_word word;
    char text[8];
    if (!dmhmm_get_result(arena, &result))
        return;
    dmhmm_get_text(arena, text, sizeof text);
    printf("%d %d", (int)result.confidence, (int)result.cost);
    for (int32_t index = 0; dmhmm_get_word(arena, index, &word); index++)
        printf(" %s %d %d", dmhmm_word_text(arena, index), (int)word.start_frame,
               (int)word.end_frame);
    printf("\n");
}

int main(int argc, char **argv)
{
    int32_t audio_bytes, blob_bytes;
    int16_t *samples = read_file(argv[1], &audio_bytes);
    for (int index = 2; index < argc; index++) {
        void *blob = read_file(argv[index], &blob_bytes);
        int32_t arena_bytes = dmhmm_arena_size(blob, blob_bytes);
        void *arena = malloc(arena_bytes ? (size_t)arena_bytes : 4);
        dmhmm_status status = dmhmm_init(arena, arena_bytes, blob, blob_bytes);
        printf("status %d\n", (int)status);
        for (int32_t start = 0; status == DMHMM_OK && start < audio_bytes / 2;) {
            int32_t remaining = audio_bytes / 2 - start;
            start += dmhmm_feed(arena, samples + start, remaining < 997 ? remaining : 997);
            print_result(arena);
            dmhmm_partial(arena);
        }
        if (status == DMHMM_OK) {
            dmhmm_finish(arena);
            print_result(arena);
        }
        free(arena);
        free(blob);
    }
    free(samples);
    return 0;
}
