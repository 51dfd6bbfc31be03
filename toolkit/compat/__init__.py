"""The established research interfaces, as thin calls into the transforms.

They keep the arguments and outputs of benepar's retokenizer, fast-coref's segmenter, the
relation-aware BART tokenizer and the privacy-mask functions. See docs/migrating.md.
"""

from toolkit.compat.alignment import Retokenizer, retokenize
from toolkit.compat.privacy import (
    generate_custom_mask,
    generate_custom_mask_input_ids,
    prepare_tokenizer,
)
from toolkit.compat.relations import BartCustomTokenizerFast
from toolkit.compat.segments import (
    DocumentState,
    basic_tokenize_doc,
    flatten,
    get_sentence_map,
    get_tokenized_doc,
    post_tokenization_processing,
    split_into_segments,
    tokenize_and_segment_doc,
)
from toolkit.compat.utilities import (
    add_tokens_to_tokenizer,
    batch_encode_plus,
    format_batch_for_model,
    get_special_tokens_mask,
    get_tokenizer_info,
)

__all__ = [
    "BartCustomTokenizerFast",
    "DocumentState",
    "Retokenizer",
    "add_tokens_to_tokenizer",
    "basic_tokenize_doc",
    "batch_encode_plus",
    "flatten",
    "format_batch_for_model",
    "generate_custom_mask",
    "generate_custom_mask_input_ids",
    "get_sentence_map",
    "get_special_tokens_mask",
    "get_tokenized_doc",
    "get_tokenizer_info",
    "post_tokenization_processing",
    "prepare_tokenizer",
    "retokenize",
    "split_into_segments",
    "tokenize_and_segment_doc",
]
