/* Written by dmhmm firmware. A short clip, and the outcome of decoding it on the host. */
#include "dmhmm.h"
#include "@{name}_blob.h"

#define RESULT_COUNT @self_test_result_count
#define TOKEN_COUNT @self_test_token_count

static const struct {
    const char *text;
    int32_t confidence, rejected, cost;
} expected[RESULT_COUNT + 1] = {
@self_test_results
};

static const int16_t clip[@{NAME}_SELF_TEST_SAMPLES] = {
@self_test_samples
};

/* Returns 0 if there is a result that differs from expected[*index]. Advances *index past it. */
static int check_result(const void *arena, int32_t *index)
{
    dmhmm_result result;
    char text[@self_test_text_bytes];
    int32_t current = *index, length;

    if (!dmhmm_get_result(arena, &result))
        return 1;
    length = dmhmm_get_text(arena, text, (int32_t)sizeof text);
    if (current < 0 || current >= RESULT_COUNT || length >= (int32_t)sizeof text)
        return 0;
    for (int32_t offset = 0; offset <= length; offset++) {
        if (text[offset] != expected[current].text[offset])
            return 0;
    }
    *index = current + 1;
    return result.confidence == expected[current].confidence &&
           result.rejected == expected[current].rejected && result.cost == expected[current].cost;
}

int32_t @{name}_self_test(void *arena, int32_t arena_size)
{
    dmhmm_status status = dmhmm_init(arena, arena_size, @{name}_blob, @{NAME}_BLOB_BYTES);
    int32_t result_count = 0;

    if (status != DMHMM_OK)
        return status;
    for (int32_t offset = 0; offset < @{NAME}_SELF_TEST_SAMPLES;) {
        offset += dmhmm_feed(arena, clip + offset, @{NAME}_SELF_TEST_SAMPLES - offset);
        if (!check_result(arena, &result_count))
            return DMHMM_ERROR_SELF_TEST;
    }
    dmhmm_finish(arena);
    if (!check_result(arena, &result_count) || result_count != RESULT_COUNT)
        return DMHMM_ERROR_SELF_TEST;
    return dmhmm_get_token_count(arena) == TOKEN_COUNT ? DMHMM_OK : DMHMM_ERROR_SELF_TEST;
}
