"""The sample texts that controls begin with. Users know them as `tk.samples`."""

from toolkit.core.example import Relation

CHAT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"

PROMPTS = [
    "My door code is <sensitive>4417</sensitive>, so please let the plumber in.",
    "Send the bill to <sensitive>12 Alder Row</sensitive> today.",
]
CHAT = [{"role": "user", "content": "My door code is <sensitive>4417</sensitive>. Is it safe?"}]
DIALOGUE = [
    {"role": "user", "content": "When is the first ferry?"},
    {"role": "assistant", "content": "At dawn."},
    {"role": "user", "content": "And the last?"},
    {"role": "assistant", "content": "At noon, if the fog holds off."},
]

WORDS = ["The", "ferry", "from", "Tórshavn", "reached", "Hirtshals", "Harbour", "unscathed", "."]
LABELS = ["O", "O", "O", "B-LOC", "O", "B-LOC", "I-LOC", "O", "O"]
LABEL_NAMES = ["O", "B-LOC", "I-LOC"]
SPAN_TEXT = "Ada Quillby took the ferry from Tórshavn to Hirtshals Harbour."
SPANS = [(0, 11, "PER"), (32, 40, "LOC"), (44, 61, "LOC")]

RELATION_TEXT = "Honeybees carry pollen to the hive, where beekeepers collect honey."
RELATIONS: list[Relation] = [
    ((0, 9), (16, 22), "carries"),
    ((0, 9), (30, 34), "lives in"),
    ((0, 9), (61, 66), "makes"),
    ((42, 52), (61, 66), "collects"),
]

DOCUMENT = (
    "The lighthouse keeper woke before dawn. She climbed the stairs, trimmed the wick and wrote "
    "the weather in her log. A fog had come in overnight. By noon it was so thick that the ferry, "
    "which had never once been late in all her years on the rock, did not come at all. She rang "
    "the bell until dark. In the morning the sea was flat and bright."
)
QUESTION = "What did she ring?"
ANSWER = (275, 283)
TEXTS = [
    "Rain.",
    "The ferry was late again.",
    "Nobody on the quay could remember a colder spring, or a longer wait for the first boat.",
    "Bring a coat.",
    "We left the harbour at dawn and reached the island by noon.",
]
