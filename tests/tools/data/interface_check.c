/* Uses the whole C interface, as C99 and as C++, and prints the results for the samples on standard input. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "app_blob.h"
#include "dmhmm.h"
#include "other_blob.h"

static uint32_t arena[(APP_ARENA_BYTES + OTHER_ARENA_BYTES) / 4], copy[APP_BLOB_BYTES / 4 + 9];
static int16_t samples[10 * APP_SAMPLE_RATE];

static void check_error_codes(void)
{
    memcpy(copy, app_blob, sizeof app_blob);
    assert(dmhmm_validate(copy, sizeof copy) == DMHMM_OK);
    assert(dmhmm_validate(copy, sizeof app_blob - 4) == DMHMM_ERROR_TRUNCATED);
    assert(dmhmm_validate(copy, -1) == DMHMM_ERROR_NOT_A_BLOB);
    assert(dmhmm_validate(app_blob + 1, 999) == DMHMM_ERROR_POINTER);
    assert(dmhmm_init(NULL, sizeof arena, copy, sizeof copy) == DMHMM_ERROR_POINTER);
    assert(dmhmm_arena_size(copy, sizeof copy) == APP_ARENA_BYTES);
    assert(dmhmm_init(arena, APP_ARENA_BYTES - 1, copy, sizeof copy) == DMHMM_ERROR_ARENA);
    copy[500] ^= 1;
    assert(dmhmm_arena_size(copy, sizeof copy) == 0);
    assert(strstr(dmhmm_describe(dmhmm_init(arena, sizeof arena, copy, sizeof copy)), "checksum"));
    assert(dmhmm_set(arena, DMHMM_MIN_CONFIDENCE, 256) == DMHMM_ERROR_SETTING);
    assert(dmhmm_set(arena, 99, 0) == DMHMM_ERROR_SETTING);
}

static dmhmm_result decode_samples(int32_t count)
{
    dmhmm_result result;
    dmhmm_reset(arena);
    dmhmm_feed(arena, samples, count);
    if (!dmhmm_get_result(arena, &result)) {
        dmhmm_finish(arena);
        assert(dmhmm_get_result(arena, &result));
    }
    return result;
}

int main(int argc, char **slots)
{
    int32_t count = (int32_t)fread(samples, 2, sizeof samples / 2, stdin), length, index;
    char text[200], clipped[5] = "....";
    dmhmm_result result;
    dmhmm_word word;

    assert(dmhmm_init(arena, sizeof arena, other_blob, sizeof other_blob) == DMHMM_OK);
    decode_samples(count);
    assert(dmhmm_word_text(arena, 0)[0] == 'w');
    assert(dmhmm_init(arena, sizeof arena, app_blob, sizeof app_blob) == DMHMM_OK);
    check_error_codes();
    assert(dmhmm_sample_rate(arena) == APP_SAMPLE_RATE);
    assert(dmhmm_frame_samples(arena) == APP_FRAME_SAMPLES);
    assert(!dmhmm_get_result(arena, &result) && !dmhmm_get_text(arena, text, 9) && !text[0]);
    assert(dmhmm_feed(arena, NULL, 0) == 0 && dmhmm_feed(arena, samples, -5) == 0);

    assert(dmhmm_set(arena, DMHMM_MIN_CONFIDENCE, 255) == DMHMM_OK);
    result = decode_samples(count / 2);
    assert(result.rejected && !result.word_count && !dmhmm_get_word(arena, 0, &word));
    dmhmm_reset(arena);
    dmhmm_feed(arena, samples, count / 2);
    dmhmm_partial(arena);
    assert(dmhmm_get_result(arena, &result) && !result.rejected);
    dmhmm_get_text(arena, text, sizeof text);
    puts(text);

    assert(dmhmm_set(arena, DMHMM_MIN_CONFIDENCE, 0) == DMHMM_OK);
    result = decode_samples(count);
    length = dmhmm_get_text(arena, text, sizeof text);
    assert(length == (int32_t)strlen(text) && dmhmm_get_text(arena, NULL, 0) == length);
    assert(dmhmm_get_text(arena, clipped, 3) == length && !clipped[2] && clipped[3] == '.');
    printf("%s %d %d\n", text, (int)result.confidence, (int)result.cost);
    for (index = 0; dmhmm_get_word(arena, index, &word); index++)
        printf("%s %d %d\n", dmhmm_word_text(arena, index), word.start_frame, word.end_frame);
    assert(index == result.word_count && !*dmhmm_word_text(arena, index));
    assert(!*dmhmm_word_text(arena, -1) && !*dmhmm_word_slot(arena, index, 0));
    assert(!*dmhmm_word_slot(arena, 0, 99) && !*dmhmm_word_slot(arena, 0, -1));
    for (index = 1; index < argc; index++) {
        dmhmm_get_slot(arena, slots[index], text, sizeof text);
        puts(text);
    }
    return 0;
}
