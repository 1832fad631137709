"use strict";

/** The bytes of a base64 string. */
function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

/** One stream of the decoder: a binding of dmhmm.h, with a WebAssembly instance of its own. */
class Decoder {
  static BLOCK_SAMPLES = 4096;
  static MAX_CONFIDENCE = 255;
  /** dmhmm_get_value's return values, and dmhmm_get_listening_state's for the commands. */
  static VALUE_NUMBER = 1;
  static VALUE_LISTED = 2;
  static VALUE_TEXT = 3;
  static STATE_DECODING = 2;

  /** `application` is the page's JSON: the module, the blob, and the blob's names. */
  static async create(application) {
    const { instance } = await WebAssembly.instantiate(decodeBase64(application.module));
    return new Decoder(instance.exports, application);
  }

  constructor(api, application) {
    this.api = api;
    this.application = application;
    this.heapEnd = api.__heap_base.value;
    const blob = decodeBase64(application.blob);
    const blobPointer = this.allocate(blob.length);
    new Uint8Array(api.memory.buffer).set(blob, blobPointer);
    const arenaSize = api.dmhmm_arena_size(blobPointer, blob.length);
    this.arena = this.allocate(arenaSize);
    const status = api.dmhmm_init(this.arena, arenaSize, blobPointer, blob.length);
    if (status !== 0) throw new Error(`dmhmm_init returned status ${status}`);
    const blockPointer = this.allocate(2 * Decoder.BLOCK_SAMPLES);
    const recordPointer = this.allocate(16);
    // Growing the memory detaches its views, so they are created after the last allocation.
    this.bytes = new Uint8Array(api.memory.buffer);
    this.block = new Int16Array(api.memory.buffer, blockPointer, Decoder.BLOCK_SAMPLES);
    this.record = new Int32Array(api.memory.buffer, recordPointer, 4);
    this.sampleRate = api.dmhmm_sample_rate(this.arena);
    this.frameSeconds = api.dmhmm_frame_samples(this.arena) / this.sampleRate;
  }

  allocate(size) {
    const pointer = (this.heapEnd + 15) & ~15;
    this.heapEnd = pointer + size;
    const missingBytes = this.heapEnd - this.api.memory.buffer.byteLength;
    if (missingBytes > 0) this.api.memory.grow(Math.ceil(missingBytes / 65536));
    return pointer;
  }

  /** Decodes an Int16Array of any length. Returns the results of the utterances that end in it. */
  feed(samples) {
    const results = [];
    for (let offset = 0; offset < samples.length; ) {
      const block = samples.subarray(offset, offset + Decoder.BLOCK_SAMPLES);
      this.block.set(block);
      offset += this.api.dmhmm_feed(this.arena, this.block.byteOffset, block.length);
      results.push(...this.readResults());
    }
    return results;
  }

  /** Ends the stream. Returns the result of the unfinished utterance, in an array, if any. */
  finish() {
    this.api.dmhmm_finish(this.arena);
    return this.readResults();
  }

  getPartialText() {
    this.api.dmhmm_partial(this.arena);
    return this.readResults()[0]?.text ?? "";
  }

  isDecodingCommands() {
    return this.api.dmhmm_get_listening_state(this.arena) === Decoder.STATE_DECODING;
  }

  readResults() {
    const { api, arena, record, application } = this;
    if (!api.dmhmm_get_result(arena, record.byteOffset)) return [];
    const [wordCount, confidence, rejected, cost] = record;
    const words = [];
    const slots = new Map();
    for (let index = 0; index < wordCount; index++) {
      api.dmhmm_get_word(arena, index, record.byteOffset);
      const word = this.readString(api.dmhmm_word_text(arena, index));
      words.push({ word, start: record[1] * this.frameSeconds, end: record[2] * this.frameSeconds });
      for (let number = 0; ; number++) {
        const slot = this.readString(api.dmhmm_word_slot(arena, index, number));
        if (!slot) break;
        slots.set(slot, slots.has(slot) ? `${slots.get(slot)} ${word}` : word);
      }
    }
    return [{
      text: words.map(({ word }) => word).join(" "),
      words,
      confidence: confidence / Decoder.MAX_CONFIDENCE,
      rejected: rejected !== 0,
      cost,
      wakeWord: application.wakeWords[api.dmhmm_get_wake_word(arena)] ?? null,
      intent: application.intents[api.dmhmm_get_intent(arena)] ?? null,
      values: application.intents.length ? this.readValues(slots) : [...slots],
    }];
  }

  /** Returns [name, typed value] pairs. `slots` maps each name to its spoken words. */
  readValues(slots) {
    return this.application.slots.flatMap(([name, scale], index) => {
      switch (this.api.dmhmm_get_value(this.arena, index, this.record.byteOffset)) {
        case Decoder.VALUE_NUMBER: return [[name, this.record[0] / scale]];
        case Decoder.VALUE_LISTED: return [[name, this.application.listedValues[this.record[0]]]];
        case Decoder.VALUE_TEXT: return [[name, slots.get(name) ?? ""]];
        default: return [];
      }
    });
  }

  readString(pointer) {
    return new TextDecoder().decode(this.bytes.subarray(pointer, this.bytes.indexOf(0, pointer)));
  }
}
