/* Written by dmhmm firmware. Speech recognition in C99, usable from C++. MIT licence.
 *
 * The library has no heap, no globals, no floats and no calls to an operating system. The model and
 * graph are in a read-only blob, and all mutable state is in a caller-provided arena. Both must be
 * aligned to 4 and must not move while in use. Arenas are independent and may share a blob; use
 * each from one thread at a time.
 *
 * Except for dmhmm_init, `arena` must be one for which dmhmm_init returned DMHMM_OK.
 */
#ifndef DMHMM_H
#define DMHMM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t dmhmm_status;

enum {
    DMHMM_OK = 0,
@errors
};

/* Returns the message for `status`. The strings use no flash unless this is called. */
static inline const char *dmhmm_describe(dmhmm_status status)
{
    switch (status) {
    case DMHMM_OK: return "success";
@causes
    default: return "unknown error";
    }
}

/* ---- Setting up ------------------------------------------------------------------------------ */

/* Checks the checksum and every index. `size` may be more than the blob's, such as that of the
 * flash partition that holds it. A blob that passes cannot make the library overrun memory. */
dmhmm_status dmhmm_validate(const void *blob, int32_t size);

/* Returns the arena size in bytes for `blob`, or 0 if it is not valid. */
int32_t dmhmm_arena_size(const void *blob, int32_t size);

/* Validates a blob and starts a stream. To switch blobs, call it again on the same arena.
 * On an error the arena is left as it was. */
dmhmm_status dmhmm_init(void *arena, int32_t arena_size, const void *blob, int32_t blob_size);

/* Returns the input sample rate in Hz. */
int32_t dmhmm_sample_rate(const void *arena);

/* Returns the frame shift in samples. Times are counted in frames. */
int32_t dmhmm_frame_samples(const void *arena);

/* Minimum accepted confidence. 0 disables rejection. */
#define DMHMM_MIN_CONFIDENCE @DMHMM_MIN_CONFIDENCE
/* Trailing silence, in frames, that ends a complete sentence. */
#define DMHMM_ENDPOINT_FRAMES @DMHMM_ENDPOINT_FRAMES
/* Trailing silence, in frames, that ends an incomplete sentence. */
#define DMHMM_GIVE_UP_FRAMES @DMHMM_GIVE_UP_FRAMES
/* Maximum active states per frame, which bounds its time. At most the blob's own value. */
#define DMHMM_MAX_ACTIVE @DMHMM_MAX_ACTIVE
/* Beam width in Q4 nats (sixteenths of a nat). */
#define DMHMM_BEAM_Q4 @DMHMM_BEAM_Q4
/* Word insertion penalty in Q4 nats. */
#define DMHMM_WORD_PENALTY_Q4 @DMHMM_WORD_PENALTY_Q4
/* Penalty per out-of-grammar phone in Q4 nats. */
#define DMHMM_GARBAGE_PENALTY_Q4 @DMHMM_GARBAGE_PENALTY_Q4
/* Language model weight in Q4. */
#define DMHMM_LANGUAGE_WEIGHT_Q4 @DMHMM_LANGUAGE_WEIGHT_Q4
/* Minimum confidence of a wake word. Higher is stricter. */
#define DMHMM_WAKE_THRESHOLD @DMHMM_WAKE_THRESHOLD
/* Frames after a wake word within which a command must start. With 0, commands need no wake word,
 * as for push-to-talk or the answer to a question. */
#define DMHMM_WAKE_TIMEOUT_FRAMES @DMHMM_WAKE_TIMEOUT_FRAMES

/* Overrides one of the blob's tuned settings, at any time, until the next dmhmm_init. */
dmhmm_status dmhmm_set(void *arena, int32_t setting, int32_t value);

/* ---- Decoding: each of these four discards the last result ----------------------------------- */

/* Consumes up to `count` mono samples and returns the number consumed. It stops early when an
 * utterance ends: call dmhmm_get_result after every feed, then feed the rest. The chunk
 * size never changes a result. A stream may run for ever: an utterance too long for the arena
 * is split into several results. */
int32_t dmhmm_feed(void *arena, const int16_t *samples, int32_t count);

/* Produces a partial result from the best hypothesis, if an utterance is in progress. It may
 * change later and is never rejected. Decoding is not affected. */
void dmhmm_partial(void *arena);

/* Ends the stream, with a result if an utterance was in progress, and starts a new one. */
void dmhmm_finish(void *arena);

/* Discards the stream and starts a new one at frame 0. Settings are preserved. */
void dmhmm_reset(void *arena);

/* ---- Results --------------------------------------------------------------------------------- */

typedef struct {
    int32_t word_count; /* 0 if rejected */
    int32_t confidence; /* 0 to 255 */
    int32_t rejected;   /* 1 if the confidence is below DMHMM_MIN_CONFIDENCE */
    int32_t cost;       /* of the best path in sixteenths of a nat; the same on every target */
} dmhmm_result;

typedef struct {
    int32_t id;          /* within one blob, the same for the same word in the same slots */
    int32_t start_frame; /* from the start of the stream, modulo 2^30 */
    int32_t end_frame;   /* the frame after its last */
} dmhmm_word;

/* Returns 1 if the last call gave a result. If not, returns 0 and writes zeros. */
int32_t dmhmm_get_result(const void *arena, dmhmm_result *result);

/* Writes the result's words, in UTF-8 with spaces between. As snprintf does, it writes at most
 * `size` bytes, the last a NUL, and returns the length of the whole text. */
int32_t dmhmm_get_text(const void *arena, char *buffer, int32_t size);

/* The same for the words under one of the grammar's tags. Returns 0 if there are none. */
int32_t dmhmm_get_slot(const void *arena, const char *slot, char *buffer, int32_t size);

/* Returns 1 and describes word `index`, or returns 0 if there is no such word. */
int32_t dmhmm_get_word(const void *arena, int32_t index, dmhmm_word *word);

/* Word `index`, or "" if there is none. The string is in the blob and outlives the result. */
const char *dmhmm_word_text(const void *arena, int32_t index);

/* The name of each slot that word `index` fills, for `number` from 0 up, and then "". */
const char *dmhmm_word_slot(const void *arena, int32_t index, int32_t number);

/* ---- Wake words: each is a result of its own, and the command that follows is the next -------- */

#define DMHMM_NO_WAKE_WORD (-1)

/* Returns the index of the result's wake word, in the order of export's --wake-word options, or
 * DMHMM_NO_WAKE_WORD if the result is a command or there is none. */
int32_t dmhmm_get_wake_word(const void *arena);

/* The text of wake word `index`, or "" if there is none. The string is in the blob. */
const char *dmhmm_wake_word_text(const void *arena, int32_t index);

enum {
    DMHMM_STATE_IDLE = 0,    /* the input is below the noise gate, and nothing is searched */
    DMHMM_STATE_WAITING = 1, /* only the wake words are searched */
    DMHMM_STATE_DECODING = 2 /* the commands are searched */
};

/* Returns one of those states, for example to drive an indicator or to scale the clock. */
int32_t dmhmm_get_listening_state(const void *arena);

/* ---- Intents and slot values: the blob's header has enums for both --------------------------- */

#define DMHMM_NO_INTENT (-1)
#define DMHMM_ALL_INTENTS (-1)

/* Returns the result's intent, or DMHMM_NO_INTENT unless the result is an accepted command. */
int32_t dmhmm_get_intent(const void *arena);

enum {
    DMHMM_VALUE_ABSENT = 0, /* the result does not fill the slot */
    DMHMM_VALUE_NUMBER = 1, /* an integer, multiplied by the slot's SCALE if it has one */
    DMHMM_VALUE_LISTED = 2, /* a member of the slot's enum */
    DMHMM_VALUE_TEXT = 3    /* words with no listed value; read them with dmhmm_get_slot */
};

/* Returns the kind of the result's value for `slot`. Writes *value only for a number or a listed
 * value, so it can hold a default. */
int32_t dmhmm_get_value(const void *arena, int32_t slot, int32_t *value);

/* Enables or disables `intent`, or DMHMM_ALL_INTENTS, until the next dmhmm_init. A disabled
 * intent's commands are not accepted. Returns DMHMM_ERROR_SETTING if there is no such intent. */
dmhmm_status dmhmm_set_intent_enabled(void *arena, int32_t intent, int32_t enabled);

/* Returns 1 if `intent` exists and is enabled, else 0. */
int32_t dmhmm_is_intent_enabled(const void *arena, int32_t intent);

/* The name of an intent, a slot or a listed value, or "" if there is none. A listed value that is
 * not a string is given as JSON. The strings are in the blob. */
const char *dmhmm_intent_name(const void *arena, int32_t intent);
const char *dmhmm_slot_name(const void *arena, int32_t slot);
const char *dmhmm_value_name(const void *arena, int32_t value);

/* ---- Diagnostics ----------------------------------------------------------------------------- */

/* Returns the number of search states that survived pruning, summed over the frames since
 * dmhmm_init, modulo 2^30. It measures the search's work and is the same on every target. */
int32_t dmhmm_get_token_count(const void *arena);

#ifdef __cplusplus
}
#endif

#endif
