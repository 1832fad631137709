/* Written by dmhmm firmware. */
#include "@{name}_blob.h"

#if defined _MSC_VER
__declspec(align(4))
#else
__attribute__((aligned(4)))
#endif
const unsigned char @{name}_blob[@{NAME}_BLOB_BYTES] = {
@blob
};
