"""The search graph's encoding: a stream of 32-bit cells, a node's cell followed by its arcs'.

    node   1 | label:16 | fallthrough:1 | state:14
    arc    0 | cost:9   | target:22

A node's id is its cell index. `fallthrough` adds an implicit zero-cost arc to the next node. A node
with an HMM state consumes at least one frame; `JUNCTION`, `WORD_END` and `FINAL` are non-emitting.
Entering a labelled node sets the current word, and the next `WORD_END` emits it. Arc costs are Q4
nats before the language weight. Arcs between non-emitting nodes only point forward. The last cell
is a `JUNCTION` with no successor.
"""

NODE_BIT = 31
STATE_MASK = (1 << 14) - 1
FALLTHROUGH_BIT = 14
LABEL_SHIFT = 15
LABEL_MASK = (1 << 16) - 1
COST_SHIFT = 22
COST_MASK = (1 << 9) - 1
TARGET_MASK = (1 << 22) - 1

JUNCTION = STATE_MASK
WORD_END = STATE_MASK - 1
#: A sentence may end here.
FINAL = STATE_MASK - 2
MAX_STATES = FINAL

NO_LABEL = 0
#: The search treats a pause as a word, so that word times exclude silence.
PAUSE_LABEL = 1
FIRST_WORD_LABEL = 2
#: Added to a word's label on a decoy: a path that sounds like another word, and is rejected.
#: Only a blob with a confidence section, whose own labels are all lower, has decoys.
DECOY_OFFSET = 1 << 15
