/* Not every Arduino core has Serial.printf. */
static char print_buffer[320];
#define PRINT(...) (snprintf(print_buffer, sizeof print_buffer, __VA_ARGS__), Serial.print(print_buffer))
