// Usage: node run.js IMAGE WORDS SAMPLE_RATE CLOCK_HZ MISS_CYCLES
// Runs a flash image on rp2040js, delivers the 32-bit WORDS in real time, and prints a JSON report.
// rp2040js has no flash wait states, so each miss in a model of the XIP cache adds MISS_CYCLES.
const fs = require("fs");
const { Simulator } = require("rp2040js");

const FLASH = 0x10000000, DMA_BUFFER = 0x20041000, DMA_IRQ = 11, BLOCK_WORDS = 80;
const [imagePath, wordsPath, ...numbers] = process.argv.slice(2);
const [sampleRate, clockHz, missCycles] = numbers.map(Number);
const words = fs.readFileSync(wordsPath);
const { rp2040 } = new Simulator();
const { core } = rp2040;
const report = { output: "", decoder_cycles: 0, busy_cycles: 0, cache_misses: 0, overruns: 0 };

// 16 KiB, two ways, 8-byte lines. The most recently used way of a set is first.
const tags = new Int32Array(2048).fill(-1);
function accessCache(address) {
  const line = address >>> 3, set = (line & 1023) * 2;
  if (address >>> 28 !== 1 || tags[set] === line) return;
  if (tags[set + 1] !== line) report.cache_misses++;
  tags[set + 1] = tags[set];
  tags[set] = line;
}
for (const name of ["readUint8", "readUint16", "readUint32"]) {
  const read = rp2040[name].bind(rp2040);
  rp2040[name] = (address) => (accessCache(address), read(address));
}

rp2040.flash.set(fs.readFileSync(imagePath));
core.VTOR = FLASH;
core.reset();
const [decoderStart, decoderEnd] = [16, 20].map((offset) => rp2040.readUint32(FLASH + offset));
let isRunning = true;
rp2040.onBreak = () => (isRunning = false);
rp2040.uart[0].onByte = (byte) => (report.output += String.fromCharCode(byte));
while (!core.waiting && isRunning) core.executeInstruction(); // initialization
report.cache_misses = 0;

const blockCycles = (BLOCK_WORDS * clockHz) / sampleRate;
for (let time = 0, deadline = 0, offset = 0; isRunning; ) {
  if (time >= deadline) {
    const block = words.subarray(offset, (offset += 4 * BLOCK_WORDS));
    if (core.IPSR) report.overruns++; // the handler of the previous block is still running
    rp2040.writeUint32(DMA_BUFFER, block.length / 4);
    rp2040.sram.set(block, DMA_BUFFER + 4 - 0x20000000);
    core.setInterrupt(DMA_IRQ, true);
    core.waiting = false;
    deadline += blockCycles;
  } else if (core.waiting) {
    time = deadline;
  } else {
    const address = core.PC, misses = report.cache_misses;
    let cycles = core.executeInstruction();
    if (core.IPSR) core.setInterrupt(DMA_IRQ, false);
    if (address >= decoderStart && address < decoderEnd) report.decoder_cycles += cycles;
    cycles += (report.cache_misses - misses) * missCycles;
    report.busy_cycles += cycles;
    time += cycles;
  }
}
console.log(JSON.stringify(report));
