static void handle_result(void)
{
    dmhmm_result result;
    char text[256];

    if (!dmhmm_get_result(arena, &result))
        return;
    if (dmhmm_get_wake_word(arena) != DMHMM_NO_WAKE_WORD) {
        PRINT("wake word: %s\n", dmhmm_wake_word_text(arena, dmhmm_get_wake_word(arena)));
        return;
    }
    dmhmm_get_text(arena, text, sizeof text);
    PRINT("%s (confidence %d)\n", result.rejected ? "[rejected]" : text, (int)result.confidence);
    for (int32_t word = 0; word < result.word_count; word++) {
        const char *slot;
        for (int32_t i = 0; *(slot = dmhmm_word_slot(arena, word, i)); i++)
            PRINT("  %s: %s\n", slot, dmhmm_word_text(arena, word));
    }
    /* To act on a command, switch on its intent: @{name}_blob.h has the enums. */
    if (dmhmm_get_intent(arena) == DMHMM_NO_INTENT)
        return;
    PRINT("  intent %s\n", dmhmm_intent_name(arena, dmhmm_get_intent(arena)));
    for (int32_t slot = 0; *dmhmm_slot_name(arena, slot); slot++) {
        int32_t value = 0, kind = dmhmm_get_value(arena, slot, &value);
        if (kind == DMHMM_VALUE_NUMBER)
            PRINT("  %s = %ld\n", dmhmm_slot_name(arena, slot), (long)value);
        else if (kind == DMHMM_VALUE_LISTED)
            PRINT("  %s = %s\n", dmhmm_slot_name(arena, slot), dmhmm_value_name(arena, value));
    }
}
