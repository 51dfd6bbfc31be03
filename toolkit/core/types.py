"""The types of arguments that several public calls share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from toolkit.core.example import Example

FilePath = str | PathLike[str]
Text = str | Example | Mapping[str, Any]  # a mapping is a record, in any shape that `read` knows
Texts = Text | Iterable[Text]
Message = dict[str, Any]
Chat = Sequence[Mapping[str, Any]]  # messages, as transformers takes them
Chats = Chat | Mapping[str, Any] | Example | Iterable[Chat | Mapping[str, Any] | Example]
Tools = Iterable[Mapping[str, Any] | Callable[..., Any]]
Spans = Iterable[Sequence[int]]  # pairs of (start, end), end exclusive
Side = Literal["left", "right", None]
Scheme = Literal["BIO", "BIOES", "BILOU", "IO"]
Overflow = Literal["error", "truncate"]
CorpusLike = FilePath | Example | Iterable[Any]  # a frame and a data set are iterable
Windows = Literal["error", "truncate", "window"]
Fields = Mapping[str, str | int | None]
Convert = Callable[[Any], Example | Iterable[Example]]
