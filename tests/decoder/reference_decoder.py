"""A second decoder that follows docs/blob.md and imports nothing from dmhmm."""

import struct
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.decoder.reference_front_end import FrontEnd, clamp

SETTING_NAMES = (
    "language_weight word_penalty beam max_active garbage_penalty min_confidence endpoint_frames "
    "give_up_frames closed silence_states states genones components index_bytes garbage_phones "
    "garbage_positions emitting_nodes non_emitting_nodes symbols"
)
FINAL, WORD_END = 16381, 16382
PAUSE = 1


@dataclass(eq=False)
class Record:
    previous: "Record | None" = None
    label: int = 0
    end: int = 0
    margin: int = 0
    path_margin: int = 0


class Token(NamedTuple):
    node: int
    cost: int
    label: int
    history: Record


def list_records(record):
    """Return the records after the root, oldest first."""
    return [*list_records(record.previous), record] if record.previous else []


def get_last_word(token):
    return token.history.previous if token.history.label == PAUSE else token.history


def contains_speech(token):
    return token.label != PAUSE or get_last_word(token).label != 0


def list_words(token):
    return [record.label for record in list_records(token.history) if record.label != PAUSE]


def prune_tokens(tokens, count, cutoff=1 << 22):
    """Return the tokens that histogram pruning keeps, and the new cutoff."""
    if not tokens:
        return [], cutoff
    low, high = min(t.cost for t in tokens), min(max(t.cost for t in tokens), cutoff)
    shift = max((high - low).bit_length() - 6, 0)
    ranked = sorted((-((low - t.cost) >> shift), i) for i, t in enumerate(tokens) if t.cost <= high)
    if len(ranked) > count:
        cutoff = min(low + (ranked[count][0] << shift), high)
    return [tokens[i] for i in sorted(i for _, i in ranked[:count])], cutoff


def compute_confidence(segments):
    def divide_margin(margin, frames):
        return int(np.sign(margin)) * ((min(abs(margin), 1 << 20) << 4) // (frames + 8))

    if any(margin == -32767 for *_, margin in segments):
        return 0
    words = [(m, min(end - start, 44)) for label, start, end, m in segments if label != PAUSE]
    total = -1600 + sum(m if label != PAUSE else min(m + 128, 0) >> 1 for label, *_, m in segments)
    evidence = 16 * divide_margin(total, sum(length for _, length in words))
    evidence += 20 * min(divide_margin(*word) for word in words)
    return min(max(233 + 6 * min(len(words) - 1, 4) + (evidence >> 8), 0), 255)


class Blob:
    def __init__(self, data):
        extents = struct.iter_unpack("<2I", data[16:128])
        self.sections = [data[offset : offset + size] for offset, size in extents]
        values = self.read_section(0, "<i4").tolist()
        self.settings = SimpleNamespace(**dict(zip(SETTING_NAMES.split(), values, strict=True)))
        self.self_loops, self.exits = self.read_section(9, "u1").reshape(-1, 2).T.tolist()
        self.cells = self.read_section(11, "<u4").tolist()
        self.symbols = [text.split(b"\0")[0].decode() for text in self.sections[13].split(b"\0\0")]

    def read_section(self, index, dtype):
        return np.frombuffer(self.sections[index], dtype).astype(np.int64)

    def get_state(self, node):
        return self.cells[node] & 0x3FFF

    def list_successors(self, node):
        successors, index = [], node + 1
        while index < len(self.cells) and not self.cells[index] >> 31:
            arc, index = self.cells[index], index + 1
            successors.append((arc & 0x3FFFFF, (arc >> 22) * self.settings.language_weight >> 4))
        return successors + [(index, 0)] * (self.cells[node] >> 14 & 1)

    def compute_scores(self, leaves):
        settings, count = self.settings, self.settings.genones * self.settings.components
        rows = np.tile(np.arange(count), (len(leaves), 1))
        if settings.index_bytes:
            index = self.read_section(5, f"<u{settings.index_bytes}")
            index = index.reshape(-1, len(leaves), min(settings.components, 4))
            rows = index.transpose(1, 0, 2).reshape(len(leaves), count)
        redirects, tables = self.read_section(3, "u1"), self.read_section(4, "u1")
        is_listed, costs = np.ones(count, bool), 0
        for i, (leaf_count, columns, height) in enumerate(
            struct.iter_unpack("<HHi", self.sections[2])
        ):
            column = redirects[leaves[i]]
            costs = costs + tables[column * height + rows[i]]
            if i == 0 and self.sections[6]:
                bits = np.unpackbits(np.frombuffer(self.sections[6], "u1"), bitorder="little")
                is_listed = bits[column * count :][:count].astype(bool)
            redirects, tables = redirects[leaf_count:], tables[columns * height :]
        scores = np.full(settings.states, 12288)
        for k, weights in enumerate(self.read_section(8, "u1").reshape(settings.states, -1).T):
            components = self.read_section(7, "<u2") * settings.components + k
            cost = costs[components] + weights
            mixed = np.minimum(scores, cost) - (np.maximum(54 - abs(scores - cost), 0) ** 2 >> 8)
            scores = np.where(is_listed[components], mixed, scores)
        return scores.tolist()


class PhoneLoop:
    def __init__(self, blob):
        self.penalty = blob.settings.garbage_penalty
        self.states = blob.read_section(10, "<u2").reshape(blob.settings.garbage_phones, -1)
        self.self_loops, self.exits = np.array([blob.self_loops, blob.exits])[:, self.states]
        self.costs, self.base, self.loop_exit = np.full(self.states.shape, 32767), 0, 0

    def advance_frame(self, scores):
        entries = np.roll(self.costs + self.exits, 1, axis=1)
        entries[:, 0] = self.loop_exit + self.penalty
        costs = np.minimum(self.costs + self.self_loops, entries)
        scored = costs + np.clip(scores, -8192, 8192)[self.states] - self.base
        self.costs = np.where(costs <= self.base + self.penalty + 128, scored, 32767)
        self.base = int(self.costs.min())
        self.loop_exit = min(32767, int((self.costs + self.exits)[:, -1].min()))
        return self.base


class Search:
    """The search of one utterance."""

    def __init__(self, blob):
        self.blob, self.settings = blob, blob.settings
        max_active, non_emitting = blob.settings.max_active, blob.settings.non_emitting_nodes
        self.survivor_limit = limit = max(min(max_active, blob.settings.emitting_nodes), 16)
        self.queue_limit = min((max_active >> 2) + 16, non_emitting + (non_emitting >> 2) + 4)
        self.record_limit = 112 + (limit >> 2)
        self.active_limit = max(limit + (limit >> 2) + 2, self.record_limit + 1 - self.queue_limit)
        self.root, self.record_count, self.survivors, self.final = Record(), 1, [], None
        self.max_cost, self.is_flushing, self.invalidated = blob.settings.beam, False, None
        self.is_completing = False
        self.frame = self.cost_offset = self.silence_frames = 0
        self.path_margin = self.smoothed_margin = 0
        self.phone_loop = PhoneLoop(blob) if blob.settings.garbage_phones else None

    @property
    def best(self):
        return [token for token in self.survivors if token.cost == 0][-1]

    def process_frame(self, scores):
        blob, self.scores = self.blob, scores
        self.processed, self.pending, self.candidates, self.active = [], [], [], []
        self.final = self.final if self.is_flushing else None
        self.beam = min(self.max_cost + (self.settings.beam >> 3) + 1, self.settings.beam)
        for token in [] if self.is_completing else self.survivors:
            state = blob.get_state(token.node)
            self.active.append(
                token._replace(cost=token.cost + blob.self_loops[state] + scores[state])
            )
        self.min_cost = min((token.cost for token in self.active), default=1 << 22)
        self.threshold = self.cutoff = self.min_cost + self.beam
        if self.frame == 0:
            self.enter_node(Token(0, 0, 0, self.root), 0, 0)
        for selection in slice(1), slice(1, None):
            for token in self.survivors:
                for node, cost in blob.list_successors(token.node)[selection]:
                    self.enter_node(token, node, cost + blob.exits[blob.get_state(token.node)])
        self.threshold = self.cutoff
        while self.pending:
            if self.record_count == self.record_limit:
                self.merge_candidates()
                self.collect_records()
            self.processed.append(self.pending.pop(0))
            self.expand_non_emitting(self.processed[-1])
        self.merge_candidates()
        if len(self.active) > (limit := min(self.settings.max_active, self.survivor_limit)):
            self.active, self.cutoff = prune_tokens(self.active, limit, self.cutoff)
        best = self.min_cost if self.active else 0
        self.survivors = [
            t._replace(cost=t.cost - best) for t in self.active if t.cost <= self.cutoff
        ]
        self.final = self.final and self.final._replace(cost=self.final.cost - best)
        self.max_cost = self.cutoff - best
        return best

    def append_frame(self, silence_cost):
        states, silence_states = range(self.settings.states), self.settings.silence_states
        best = self.process_frame([silence_cost if s < silence_states else 160 for s in states])
        self.cost_offset += best
        self.path_margin -= best

    def complete_sentence(self):
        self.is_flushing = self.is_completing = True
        self.final = self.invalidated = None
        for _ in range(1024):
            if not self.survivors or (self.final and self.final.cost <= 0):
                break
            self.append_frame(320)

    def expand_non_emitting(self, token):
        state = self.blob.get_state(token.node)
        if state == WORD_END and token.label:
            cost, previous = token.cost, token.history
            if token.label != PAUSE:
                cost = max(cost + self.settings.word_penalty, -8192)
                if self.is_flushing and not self.is_completing and previous.end == self.frame:
                    return
            if cost > self.max_cost or self.record_count == self.record_limit:
                return
            if token.label == previous.label == PAUSE:
                previous = previous.previous
            is_leading_pause = token.label == PAUSE and previous.label == 0
            start_margin = self.smoothed_margin if is_leading_pause else previous.path_margin
            path_margin = self.path_margin - cost
            margin = clamp(path_margin - start_margin, 32767)
            record = Record(previous, token.label, self.frame, margin, path_margin)
            token, self.record_count = Token(token.node, cost, 0, record), self.record_count + 1
        word = token.history
        is_candidate = word.previous and word.label > PAUSE and word.end == self.frame
        is_better = not self.final or token.cost < self.final.cost
        if state == FINAL and is_better and (is_candidate or not self.is_completing):
            self.final, self.invalidated = token, None
        for node, cost in self.blob.list_successors(token.node):
            self.enter_node(token, node, cost)

    def enter_node(self, token, node, cost):
        label = self.blob.cells[node] >> 15 & 0xFFFF or token.label
        token, state = (
            Token(node, token.cost + cost, label, token.history),
            self.blob.get_state(node),
        )
        if token.cost > self.max_cost:
            return
        if state >= FINAL:
            self.enqueue_token(token)
        elif token.cost + self.scores[state] <= self.threshold:
            self.candidates.append(token._replace(cost=token.cost + self.scores[state]))
            if len(self.active) + len(self.candidates) == self.active_limit:
                self.merge_candidates()

    def enqueue_token(self, token):
        entries = [entry for entry in self.processed + self.pending if entry.node == token.node]
        if entries and entries[-1].cost <= token.cost:
            return
        if entries and entries[-1] in self.pending:
            self.pending[self.pending.index(entries[-1])] = token
        else:
            self.pending.append(token)
        if len(self.processed) + len(self.pending) == self.queue_limit:
            self.prune_queue(self.queue_limit - 1 - (self.queue_limit >> 3))

    def prune_queue(self, count):
        self.processed, self.pending = [], prune_tokens(self.pending, count)[0]

    def merge_candidates(self):
        by_node, limit = {token.node: token for token in self.active}, self.active_limit
        for token in self.candidates:
            self.min_cost = min(self.min_cost, token.cost)
            if token.node not in by_node or token.cost < by_node[token.node].cost:
                by_node[token.node] = token
        self.active, self.candidates = list(by_node.values()), []
        self.cutoff = min(self.cutoff, self.min_cost + self.beam)
        if limit - len(self.active) <= limit >> 4:
            self.active, self.cutoff = prune_tokens(
                self.active, limit - 1 - (limit >> 3), self.cutoff
            )

    def find_reachable(self, tokens):
        tokens = filter(None, [*tokens, self.final, self.invalidated])
        return {self.root}.union(*(list_records(token.history) for token in tokens))

    def collect_records(self):
        reachable = self.find_reachable(self.active + self.pending)
        if len(reachable) > self.record_limit - (self.record_limit >> 3):
            self.active, self.cutoff = prune_tokens(
                self.active, (len(self.active) + 1) >> 1, self.cutoff
            )
            self.prune_queue((len(self.pending) + 1) >> 1)
        self.record_count = len(self.find_reachable(self.active + self.pending))

    def move_root(self, root):
        self.survivors = [token for token in self.survivors if root in list_records(token.history)]
        if self.final and root not in list_records(self.final.history):
            self.final = None
        self.root, root.previous, end, path_margin = root, None, root.end, root.path_margin
        reachable = self.find_reachable(self.survivors)
        for record in reachable:
            record.end, record.path_margin = record.end - end, record.path_margin - path_margin
        self.record_count, self.cost_offset, self.frame = len(reachable), 0, self.frame - end
        self.path_margin -= path_margin
        self.smoothed_margin -= path_margin


class ReferenceDecoder:
    """Decodes one stream. A result is (words as (text, start, end), confidence, rejected, cost)."""

    def __init__(self, data):
        self.blob = Blob(data)
        self.settings, self.front_end = self.blob.settings, FrontEnd(self.blob.sections[1])
        self.inputs, self.results, self.search, self.has_activity = [], [], None, False
        self.frame_index, self.inactive_frames, self.onset_timer = 0, 65536, 1

    @property
    def pending_count(self):
        return len(self.inputs) - self.frame_index

    def decode_samples(self, samples):
        for _ in self.front_end.emit_frames(samples):
            self.add_frame()
            result_count = len(self.results)
            for _ in range(2):
                if len(self.results) == result_count and self.search_frame() and self.search:
                    self.check_endpoint()
        result_count, remaining = len(self.results), self.front_end.flush_frames(samples)
        while len(self.results) == result_count:
            if not self.search_frame():
                if not next(remaining, False):
                    break
                self.add_frame()
        if search := self.search:
            if contains_speech(search.best):
                search.is_flushing, search.invalidated, search.final = True, search.final, None
                for _ in range(5):
                    search.append_frame(0)
            self.finalize_utterance()
        return self.results

    def add_frame(self):
        front_end, lag = self.front_end, max(self.front_end.context, 2)
        self.inputs.append(front_end.buffer[-2 * front_end.context - 1 :])
        is_active = any(front_end.flags[-2 * front_end.context - 1 :])
        if not self.search and front_end.has_digital_silence():
            self.onset_timer = lag + 2
        is_onset, self.onset_timer = self.onset_timer == 1, max(self.onset_timer - 1, 0)
        if self.onset_timer:
            if self.onset_timer == lag - 1:
                front_end.buffer += front_end.buffer[-1:] * (2 * front_end.context)
            front_end.noise_floor, self.frame_index = front_end.noise_start, len(self.inputs)
        self.has_activity = is_active or (self.has_activity and not is_onset)
        self.inactive_frames = 0 if is_active or is_onset else min(self.inactive_frames + 1, 65536)
        if not self.search:
            self.frame_index = max(self.frame_index, len(self.inputs) - 24)

    def search_frame(self):
        if not self.pending_count or not (self.search or self.inactive_frames < self.pending_count):
            return False
        self.search = search = self.search or Search(self.blob)
        scores = self.blob.compute_scores(
            self.front_end.compute_leaves(self.inputs[self.frame_index])
        )
        best = search.process_frame(scores)
        search.frame, self.frame_index = search.frame + 1, self.frame_index + 1
        search.cost_offset = clamp(search.cost_offset + best, 1 << 30)
        if search.phone_loop:
            search.path_margin += search.phone_loop.advance_frame(scores) - best
            search.smoothed_margin += (search.path_margin - search.smoothed_margin) >> 5
        if not search.survivors:
            self.search = None
            return True
        search.silence_frames = search.silence_frames + 1 if self.is_silence(search.best) else 0
        if search.frame >= 8192:
            self.finalize_utterance()
        return True

    def is_silence(self, token):
        return self.blob.get_state(token.node) < self.settings.silence_states

    def is_endpoint(self):
        search, endpoint, words = (
            self.search,
            self.settings.endpoint_frames,
            list_words(self.search.best),
        )
        pause = search.frame - get_last_word(search.best).end
        silence = min(pause, 2 * search.silence_frames)
        if search.silence_frames == 0 or pause < endpoint:
            return False
        if not contains_speech(search.best):
            is_idle = search.frame >= 1024 or self.inactive_frames >= self.pending_count + 24
            return silence >= endpoint and is_idle
        if not self.settings.closed:
            return silence >= endpoint
        if silence >= max(self.settings.give_up_frames, endpoint):
            return True
        if not search.final or list_words(search.final) != words:
            return False
        if all(self.is_silence(token) or list_words(token) != words for token in search.survivors):
            return True
        return silence >= endpoint + (14 if self.front_end.is_speech_resuming() else 3)

    def check_endpoint(self):
        search, records = self.search, list_records(self.search.best.history)
        if self.is_endpoint():
            words = self.finalize_utterance()
            rewind = max(min(search.silence_frames >> 1, 24 - self.pending_count), 0)
            self.frame_index = max(self.frame_index - rewind, words[-1][2] if words else 0)
        elif search.frame % 16 == 0 and len(records) >= 64:
            root = records[-18] if records[-17].label == PAUSE else records[-17]
            self.emit_result(Token(0, 0, 0, root), True)
            search.move_root(root)

    def finalize_utterance(self):
        best, final, closed, words = self.search.best, self.search.final, self.settings.closed, []
        if contains_speech(best):
            matches = False
            if final:
                best_count, final_count = (
                    len(list_records(get_last_word(t))) for t in (best, final)
                )
                limit = 768 if best_count > final_count else 384
                matches = final.cost <= limit or list_words(final) == list_words(best)
            if closed and not self.settings.min_confidence and not (final and list_words(final)):
                self.search.complete_sentence()
                final, matches = self.search.final, False
                best = (
                    self.search.best
                    if self.search.survivors
                    else Token(0, 1 << 22, 0, self.search.root)
                )
            token = final if matches or (final and closed) else best
            words = self.emit_result(token, matches or not closed)
        elif self.settings.min_confidence and self.has_activity:
            self.emit_result(Token(0, 0, 0, self.search.root), False)
        self.search = None
        return words

    def emit_result(self, token, is_complete):
        search, history, origin = self.search, token.history, self.frame_index - self.search.frame
        segments = [(r.label, r.previous.end, r.end, r.margin) for r in list_records(history)]
        if token.label and history.end < search.frame:
            margin = clamp(search.path_margin - token.cost - history.path_margin, 32767)
            segments.append((token.label, history.end, search.frame, margin))
        words = [
            (self.blob.symbols[label - 2], origin + start, origin + end)
            for label, start, end, _ in segments
            if label != PAUSE
        ]
        confidence = 0
        if is_complete and words:
            confidence = compute_confidence(segments) if search.phone_loop else 255
        is_rejected = confidence < self.settings.min_confidence
        self.results.append((words, confidence, is_rejected, search.cost_offset + token.cost))
        return words
