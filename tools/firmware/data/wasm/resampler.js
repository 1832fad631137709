"use strict";

/** Rounds float samples in [-1, 1) to int16, with saturation. */
function convertToInt16(samples) {
  const output = new Int16Array(samples.length);
  for (let index = 0; index < samples.length; index++) {
    output[index] = Math.max(-32768, Math.min(32767, Math.round(samples[index] * 32768)));
  }
  return output;
}

/**
 * A streaming windowed-sinc resampler. Some browsers cannot connect a microphone to an
 * AudioContext of another rate, so the page does not leave the conversion to them.
 */
class Resampler {
  static ZERO_CROSSINGS = 32;
  /** The cutoff, as a fraction of the lower Nyquist frequency. */
  static CUTOFF = 0.95;

  constructor(fromRate, toRate) {
    this.fromRate = Math.round(fromRate);
    this.toRate = toRate;
    this.bandwidth = Resampler.CUTOFF * Math.min(1, toRate / fromRate);
    this.radius = Math.ceil(Resampler.ZERO_CROSSINGS / this.bandwidth);
    this.filters = new Map();
    this.pending = new Float32Array(this.radius);
    /** The start of the next output's window in `pending`, in samples times `toRate`. */
    this.position = 0;
  }

  /** Returns the output samples that the Float32Array `chunk` completes. */
  process(chunk) {
    if (this.fromRate === this.toRate) return chunk;
    const input = new Float32Array(this.pending.length + chunk.length);
    input.set(this.pending);
    input.set(chunk, this.pending.length);
    const output = [];
    let start = 0;
    for (; start + 2 * this.radius < input.length; start = Math.floor(this.position / this.toRate)) {
      const filter = this.getFilter(this.position % this.toRate);
      let sum = 0;
      for (let tap = 0; tap < filter.length; tap++) sum += filter[tap] * input[start + tap];
      output.push(sum);
      this.position += this.fromRate;
    }
    this.pending = input.slice(start);
    this.position -= start * this.toRate;
    return output;
  }

  /** Returns the Blackman-windowed sinc for an output `phase / toRate` after an input sample. */
  getFilter(phase) {
    if (!this.filters.has(phase)) {
      this.filters.set(phase, Float32Array.from({ length: 2 * this.radius + 1 }, (_, tap) => {
        const time = Math.PI * (tap - this.radius - phase / this.toRate);
        const angle = time / (this.radius + 1);
        const window = 0.42 + 0.5 * Math.cos(angle) + 0.08 * Math.cos(2 * angle);
        return window * (time ? Math.sin(time * this.bandwidth) / time : this.bandwidth);
      }));
    }
    return this.filters.get(phase);
  }
}
