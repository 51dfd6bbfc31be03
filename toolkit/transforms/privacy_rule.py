"""The privacy rule: public tokens may not look at sensitive ones.

So the hidden state of a public token, other than the last, does not depend on what the sensitive
tokens are. It does depend on how many there are and where. The last token sees the secret, and so
does everything generated after it, and a completion that is trained in its place.

This function is what runs. The picture, `dense()`, `mask_mod()` and the model's mask come from it.
"""

from torch import Tensor

from toolkit.masks.rule import MaskRule, Token


def may_attend(query: Token, key: Token) -> Tensor:
    causal = key.position <= query.position
    return causal & (~key.sensitive | query.sensitive | query.last)


def privacy_rule() -> MaskRule:
    return MaskRule(may_attend, "the privacy rule", hides_secrets=True, from_columns=True)
