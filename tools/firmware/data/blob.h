/* Written by dmhmm firmware. A blob with its memory and audio requirements. */
#ifndef @{NAME}_BLOB_H
#define @{NAME}_BLOB_H

#include <stdint.h>

#define @{NAME}_BLOB_BYTES @blob_bytes
#define @{NAME}_ARENA_BYTES @arena_bytes
#define @{NAME}_SAMPLE_RATE @sample_rate
#define @{NAME}_FRAME_SAMPLES @frame_samples

@enums
#ifdef __cplusplus
extern "C" {
#endif

/* The blob, aligned to 4. */
extern const unsigned char @{name}_blob[@{NAME}_BLOB_BYTES];

/* Decodes a stored clip and compares the outcome with the host's. Returns DMHMM_OK,
 * DMHMM_ERROR_SELF_TEST, or an error of dmhmm_init. It overwrites `arena`: call dmhmm_init
 * afterwards. It is defined in @{name}_self_test.c, which you may omit if you do not call it. */
int32_t @{name}_self_test(void *arena, int32_t arena_size);

/* Length of that clip. The self-test's duration relative to it is the processor load. */
#define @{NAME}_SELF_TEST_SAMPLES @self_test_sample_count

#ifdef __cplusplus
}
#endif

#endif
