import pytest
import torch

from toolkit import samples


def test_the_tokenizer_spells_any_text_and_the_relations_mean_their_words():
    tokenizer, text = samples.tokenizer(), "Zoë\t東京 😀"
    assert tokenizer.decode(tokenizer.encode(text)) == text
    ends = [samples.RELATION_TEXT[slice(*tail)] for _, tail, _ in samples.RELATIONS]
    assert ends == ["pollen", "hive", "honey", "honey"]


def test_the_model_is_the_same_each_time_and_leaves_the_seed_alone():
    state = torch.get_rng_state()
    ids = torch.tensor([samples.tokenizer().encode(samples.TEXTS[1])])
    assert torch.equal(samples.model()(ids).logits, samples.model()(ids).logits)
    assert torch.equal(torch.get_rng_state(), state)


def test_an_exercise_checks_itself(capsys):
    for answer in None, [1, 2], [2, 1]:
        samples.check(answer, torch.tensor([1, 2]), "Count again.")
    assert capsys.readouterr().out.splitlines()[1:] == ["Right.", "Not yet. Count again."]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((1, 2), "Right."),
        ([2, 1], "Not yet. Count."),
        ([1, 9], "Not yet. list index out of range."),
    ],
)
def test_an_answer_may_be_a_tuple_and_never_gives_a_traceback(answer, said, capsys):
    samples.check(answer, [1, 2], "Count.", lambda given: [[0, 1, 2][n] for n in given])
    assert capsys.readouterr().out.startswith(said)
