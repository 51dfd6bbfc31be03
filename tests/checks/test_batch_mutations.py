"""`.checked` is a promise: one small change to a right batch gives a warning where it was made."""

from itertools import chain

from tests.chats.templates import NAMES, needs_trl
from tests.checks.mutations import chat_subjects, other_subjects, outcomes


@needs_trl
def test_nearly_every_small_change_is_named_at_its_place_and_no_unchanged_batch_is():
    # `python -m tests.checks.mutations` takes every template.
    results = list(chain(outcomes(chat_subjects(NAMES[::6]), 2), outcomes(other_subjects(), 5)))
    missed = [(kind, *where[:2]) for kind, is_named, where in results if not is_named]
    assert len(results) > 500 and len(missed) <= 0.03 * len(results), missed
