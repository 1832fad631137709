"use strict";

const MAX_RESULTS = 200;
const MIN_FILTERED_COMMANDS = 12;
const SILENCE_WARNING_SECONDS = 3;
const FILE_CHUNK_SECONDS = 5;
const DECODE_DELAY_MS = 50;
const MAX_BACKLOG_SECONDS = 30;
const MICROPHONE_ERRORS = {
  NotAllowedError:
    "Microphone access was refused. Allow the microphone in the browser's site settings and in " +
    "the system's privacy settings, then press the button again.",
  NotFoundError: "No microphone was found. Connect one, then press the button again.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};
const INSECURE_CONTEXT_ERROR =
  "This browser refuses microphone access at this address. Open the page over HTTPS, from " +
  "localhost, or as a file on a computer.";
/** Runs on the audio thread, and posts mono chunks of 2,048 samples. */
const CAPTURE_WORKLET = `
  registerProcessor("capture", class extends AudioWorkletProcessor {
    chunk = new Float32Array(2048);
    length = 0;
    process([[samples = []]]) {
      for (const sample of samples) {
        this.chunk[this.length++] = sample;
        if (this.length === this.chunk.length) {
          this.port.postMessage(this.chunk);
          this.length = 0;
        }
      }
      return true;
    }
  });`;

const getElement = (id) => document.getElementById(id);
const application = JSON.parse(getElement("application").textContent);
/** While the microphone is on: {context, stream, decoder}. */
let capture = null;

/** Returns a new element. `text` is never parsed as markup. */
function createElement(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text, dir: "auto" });
}

/** Skips unchanged text, which a screen reader would announce again. */
function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

function showError(message) {
  setText("error", message);
  getElement("error").hidden = !message;
}

function showResult(result, origin) {
  if (!result.text && !result.rejected) return;
  const item = getElement("result-template").content.firstElementChild.cloneNode(true);
  item.classList.add(result.rejected ? "rejected" : result.wakeWord ? "wake-word" : "command");
  item.querySelector(".text").textContent = result.rejected ? "Rejected" : result.text;
  item.querySelector(".confidence").textContent = `confidence ${result.confidence.toFixed(2)}`;
  const fields = [["wake word", result.wakeWord], ["intent", result.intent]];
  for (const [name, value] of [...fields.filter(([, text]) => text !== null), ...result.values]) {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    item.querySelector("dl").append(createElement("dt", name), createElement("dd", text));
  }
  const time = result.words.length ? `, at ${result.words[0].start.toFixed(1)} s` : "";
  item.querySelector(".origin").textContent = origin + time;
  const list = getElement("results");
  list.prepend(item);
  list.scrollTop = 0;
  if (list.children.length > MAX_RESULTS) list.lastElementChild.remove();
  getElement("no-results").hidden = true;
}

function showLevel(peak) {
  const meter = getElement("level");
  const decibels = Math.max(20 * Math.log10(peak), meter.min);
  meter.value = Math.max(decibels, meter.value - 4); // the indicator falls slowly
  setText("level-text", meter.value > meter.high ? "clipping" : `${meter.value.toFixed(0)} dBFS`);
}

function showCommands() {
  const query = getElement("filter").value.trim().toLowerCase();
  const groups = new Map();
  for (const [text, intent] of application.commands) {
    if (!`${text}\n${intent ?? ""}`.toLowerCase().includes(query)) continue;
    // A phrase list names each intent after its phrase, which would only repeat it.
    const heading = intent?.toLowerCase() === text.toLowerCase() ? null : intent;
    if (!groups.has(heading)) groups.set(heading, createElement("ul"));
    groups.get(heading).append(createElement("li", text));
  }
  getElement("commands").replaceChildren(...[null, ...application.intents].flatMap((intent) => {
    if (!groups.has(intent)) return [];
    return intent === null ? [groups.get(intent)] : [createElement("h3", intent), groups.get(intent)];
  }));
  if (query && !groups.size) getElement("commands").append(createElement("p", "No match."));
}

function showHelp() {
  const { wakeWords, commands, commandListKind } = application;
  const count = commands.length.toLocaleString("en");
  getElement("wake-words").hidden = !wakeWords.length;
  setText("wake-words", `Say ${formatWakeWords()}${commands.length ? ", then a command" : ""}.`);
  setText("command-summary", !commands.length ? "" : {
    complete: commands.length === 1 ? "1 command." : `${count} commands.`,
    examples: `There are too many commands to list. These ${count} examples show their words.`,
    vocabulary: `Any sentence of these ${count} words.`,
  }[commandListKind]);
  getElement("filter").hidden = commands.length < MIN_FILTERED_COMMANDS;
  showCommands();
}

function formatWakeWords() {
  return application.wakeWords.map((text) => `“${text}”`).join(" or ");
}

async function loadCaptureWorklet(context) {
  // Chromium refuses a blob: URL in a page that is a local file, and Safari a data: URL.
  const url = location.protocol === "file:" && "chrome" in window
    ? `data:text/javascript,${encodeURIComponent(CAPTURE_WORKLET)}`
    : URL.createObjectURL(new Blob([CAPTURE_WORKLET], { type: "text/javascript" }));
  await context.audioWorklet.addModule(url);
}

async function startMicrophone() {
  if (!navigator.mediaDevices?.getUserMedia) return showError(INSECURE_CONTEXT_ERROR);
  // Safari starts an AudioContext only if it is created during the click.
  const context = new AudioContext();
  capture = { context };
  getElement("microphone").disabled = true;
  setText("status", "Waiting for permission to use the microphone…");
  try {
    // A board's microphone has none of the browser's speech processing.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    capture.stream = await navigator.mediaDevices.getUserMedia({ audio });
    capture.decoder = await Decoder.create(application);
    await loadCaptureWorklet(context);
    const options = { channelCount: 1, channelCountMode: "explicit" };
    const node = new AudioWorkletNode(context, "capture", options);
    node.port.onmessage = createChunkHandler(capture);
    context.createMediaStreamSource(capture.stream).connect(node).connect(context.destination);
    await context.resume();
    capture.stream.getAudioTracks()[0].onended = () => {
      stopMicrophone();
      showError("The microphone was disconnected, or access to it was withdrawn.");
    };
    setText("microphone", "Stop microphone");
    getElement("microphone").classList.add("recording");
  } catch (error) {
    stopMicrophone();
    showError(MICROPHONE_ERRORS[error.name] ?? `The microphone cannot be used: ${error.message}`);
  }
  getElement("microphone").disabled = false;
}

function createChunkHandler({ context, decoder }) {
  const resampler = new Resampler(context.sampleRate, decoder.sampleRate);
  let silentSeconds = 0;
  const queue = [];
  const decodeQueue = () => {
    if (capture?.decoder !== decoder) return; // the microphone has been stopped
    let peak = 0;
    for (const chunk of queue.splice(0)) {
      peak = chunk.reduce((maximum, sample) => Math.max(maximum, Math.abs(sample)), peak);
      silentSeconds = peak ? 0 : silentSeconds + chunk.length / context.sampleRate;
      for (const result of decoder.feed(convertToInt16(resampler.process(chunk)))) {
        showResult(result, "Microphone");
      }
    }
    showLevel(peak);
    setText("partial", decoder.getPartialText());
    if (silentSeconds > SILENCE_WARNING_SECONDS) {
      setText("status", "The microphone gives only silence. It may be muted.");
    } else if (application.wakeWords.length && !decoder.isDecodingCommands()) {
      setText("status", `Waiting for ${formatWakeWords()}`);
    } else {
      setText("status", "Listening for a command");
    }
  };
  // On a busy device, one update serves the whole backlog, and the buttons stay responsive.
  return ({ data: chunk }) => {
    if (queue.push(chunk) === 1) setTimeout(decodeQueue, DECODE_DELAY_MS);
    if (queue.length * chunk.length > MAX_BACKLOG_SECONDS * context.sampleRate) {
      queue.shift();
      showError("This device is too busy to keep up, so some audio was dropped.");
    }
  };
}

function stopMicrophone() {
  const { context, stream, decoder } = capture;
  capture = null;
  stream?.getTracks().forEach((track) => track.stop());
  context.close();
  decoder?.finish().forEach((result) => showResult(result, "Microphone"));
  getElement("level").value = getElement("level").min;
  getElement("microphone").classList.remove("recording");
  setText("microphone", "Start microphone");
  setText("level-text", "");
  setText("partial", "");
  setText("status", "The microphone is off.");
}

/** Returns the mono downmix of `file` at `sampleRate` Hz, in any format that the browser reads. */
async function readAudioFile(file, sampleRate) {
  const context = new OfflineAudioContext(1, 1, sampleRate);
  const audio = await context.decodeAudioData(await file.arrayBuffer());
  const mono = new Float32Array(audio.length);
  for (let channel = 0; channel < audio.numberOfChannels; channel++) {
    audio.getChannelData(channel).forEach((x, index) => (mono[index] += x / audio.numberOfChannels));
  }
  return mono;
}

/** Shows the results of `file`, and returns how many were accepted. */
async function decodeFile(file) {
  const decoder = await Decoder.create(application);
  const samples = await readAudioFile(file, decoder.sampleRate);
  const chunkLength = FILE_CHUNK_SECONDS * decoder.sampleRate;
  let acceptedCount = 0;
  const showResults = (results) => {
    results.forEach((result) => showResult(result, file.name));
    acceptedCount += results.filter((result) => result.text).length;
  };
  for (let offset = 0; offset < samples.length; offset += chunkLength) {
    setText("status", `Decoding ${file.name}: ${Math.round((100 * offset) / samples.length)}%`);
    await new Promise((resolve) => setTimeout(resolve)); // let the page repaint
    showResults(decoder.feed(convertToInt16(samples.subarray(offset, offset + chunkLength))));
  }
  showResults(decoder.finish());
  return acceptedCount;
}

async function decodeSelectedFiles() {
  const input = getElement("file");
  const files = [...input.files];
  if (!files.length) return;
  input.value = ""; // so that choosing the same file again is a change
  input.disabled = true;
  showError("");
  const failedNames = [];
  let acceptedCount = 0;
  for (const file of files) {
    acceptedCount += await decodeFile(file).catch(() => (failedNames.push(file.name), 0));
  }
  if (failedNames.length) {
    showError(`This browser cannot read ${failedNames.join(", ")} as audio. Try a WAV or MP3 file.`);
  }
  const source = files.length === 1 ? files[0].name : `${files.length} files`;
  setText("status", `${source}: ${acceptedCount || "nothing"} recognised.`);
  input.disabled = false;
}

async function initializePage() {
  showHelp();
  getElement("filter").oninput = showCommands;
  getElement("file").onchange = decodeSelectedFiles;
  getElement("microphone").onclick = () => {
    showError("");
    if (capture) stopMicrophone();
    else startMicrophone();
  };
  try {
    await Decoder.create(application);
  } catch (error) {
    setText("status", "");
    return showError(`The decoder cannot run in this browser: ${error.message}`);
  }
  getElement("microphone").disabled = getElement("file").disabled = false;
  setText("status", "Start the microphone, or open a recording.");
}

initializePage();
