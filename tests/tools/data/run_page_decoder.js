// Usage: node run_page_decoder.js INDEX.HTML SAMPLES.RAW CHUNK_SAMPLES [FROM_RATE]
// Prints the results of the page's own decoder as JSON, or with FROM_RATE its resampler's output.
const fs = require("node:fs");
const vm = require("node:vm");

const [pagePath, samplesPath, chunkLength, fromRate] = process.argv.slice(2);
const page = fs.readFileSync(pagePath, "utf8");
const getScript = (id) => page.match(new RegExp(`<script id="${id}"[^>]*>(.*?)</script>`, "s"))[1];
const [Decoder, Resampler, convertToInt16] = vm.runInThisContext(
  `${getScript("decoder.js")}${getScript("resampler.js")};[Decoder, Resampler, convertToInt16]`,
);

Decoder.create(JSON.parse(getScript("application"))).then((decoder) => {
  const samples = new Int16Array(Uint8Array.from(fs.readFileSync(samplesPath)).buffer);
  const resampler = fromRate && new Resampler(Number(fromRate), decoder.sampleRate);
  const output = [];
  for (let offset = 0; offset < samples.length; offset += Number(chunkLength)) {
    const chunk = samples.subarray(offset, offset + Number(chunkLength));
    if (resampler) {
      output.push(...convertToInt16(resampler.process(Float32Array.from(chunk, (x) => x / 32768))));
    } else {
      output.push(...decoder.feed(chunk));
      decoder.getPartialText(); // as the page does; it must not change a result
    }
  }
  console.log(JSON.stringify([...output, ...decoder.finish()]));
});
