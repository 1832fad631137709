/* Half a second. `dmhmm emulate --clock MHZ` reports the size that a given clock rate needs. */
#define RING_SAMPLES (@{NAME}_SAMPLE_RATE / 2)

static uint32_t arena[(@{NAME}_ARENA_BYTES + 3) / 4];
static int16_t ring_samples[RING_SAMPLES];
static dmhmm_ring ring;
static dmhmm_converter converter;

@handle_result

/* Returns 1 on success. Call it before starting the microphone. */
static int start_decoder(int32_t word_bits, int32_t gain_q4)
{
    dmhmm_status status = dmhmm_init(arena, sizeof arena, @{name}_blob, sizeof @{name}_blob);

    if (status == DMHMM_OK)
        status = dmhmm_converter_init(&converter, word_bits, gain_q4);
    dmhmm_ring_init(&ring, ring_samples, RING_SAMPLES);
    PRINT("Starting the decoder: %s\n", dmhmm_describe(status));
    return status == DMHMM_OK;
}

static void decode_pending_samples(void)
{
    static uint32_t reported_lost_count;

    while (dmhmm_feed_ring(arena, &ring))
        handle_result();
    if (ring.lost_count != reported_lost_count) {
        reported_lost_count = ring.lost_count;
        PRINT("%lu samples lost: raise the clock rate or RING_SAMPLES\n",
              (unsigned long)reported_lost_count);
    }
}
