from dataclasses import replace

import pytest

import toolkit as tk


def tabs(*lines):
    return "".join(line if line.startswith("#") else line.replace(" ", "\t") for line in lines)


# One small clean file in each format. brat's annotations lie beside its text.
SAMPLES = {
    "a.conllu": tabs(
        "# text = Zoë don't sit im Café.\n",
        "1 Zoë _ PROPN _ _ 4 nsubj _ _\n",
        "2-3 don't _ _ _ _ _ _ _ _\n",
        "2 do _ AUX _ _ 4 aux _ _\n",
        "3 n't _ PART _ _ 4 advmod _ _\n",
        "4 sit _ VERB _ _ 0 root _ _\n",
        "4.1 sits _ VERB _ _ _ _ 4:conj _\n",
        "5-6 im _ _ _ _ _ _ _ _\n",
        "5 in _ ADP _ _ 7 case _ _\n",
        "6 dem _ DET _ _ 7 det _ _\n",
        "7 Café _ NOUN _ _ 4 obl _ SpaceAfter=No\n",
        "8 . _ PUNCT _ _ 4 punct _ _\n",
        "\n",
        "1 Go _ VERB _ _ 0 root _ SpaceAfter=No\n",
        "2 ! _ PUNCT _ _ 1 punct _ _\n",
    ),
    "b.conll": "Zoë\tB-PER\nLee\tI-PER\nsings\tO\n\n#tag\tO\n#\tO\nOslo\tB-LOC\n",
    "c.conll": (
        "#begin document (d); part 0\n"
        "d 0 0 Zoë * (1)\nd 0 1 left * -\n\n"
        "d 0 0 Her * (2|(1)\nd 0 1 dog * 2)\n\n#end document\n"
    ),
    "d.txt": "Notes\n\nZoë met\nAda Lee.\n",
    "e.json": '[\n {"text": "Zoë sings", "spans": [[0, 3]]},\n {"text": "Hi", "spans": []}\n]\n',
    "f.jsonl": '{"tokens": ["Zoë", "sings"], "ner_tags": [1, 0]}\n{"text": "Hi there"}\n',
    "g.csv": 'id,text,spans\n1,"Zoë, ""Z"" sings","[[0, 3]]"\n2,Hi there,[]\n',
    "h.tsv": "tokens\ttags\nZoë sings\tB-PER O\nHi\tO\n",
    "i.txt": "Zoë sings.\n\n  Hi there\n",
    "j.csv": "/a/[x]\t/r/IsA\t/c/en/ice_cream/n\t/c/fr/crème\t{}\n",
}
NOTES = "T1\tPerson 7 10\tZoë\nT2\tPerson 15 22\tAda Lee\nR1\tMet Arg1:T1 Arg2:T2\t\n"


@pytest.fixture
def save(tmp_path):
    """Write text or bytes exactly as given, and return the path."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def samples(save):
    save("d.ann", NOTES)
    return SAMPLES


@pytest.fixture(params=SAMPLES)
def sample(request, samples):
    return request.param, samples[request.param]


@pytest.fixture
def content(save):
    """The examples of a file, without where they came from."""

    def content(name, text, **options):
        examples = tk.read(save(name, text), **options)
        return [replace(example, source=None, line=None) for example in examples]

    return content
