"""Which tokens of a private row may be trained.

A token is predicted from the position before it. So a loss on a secret would teach the secret, and
a loss on the token after it would depend on what the secret says.
"""

import numpy as np


def trainable_tokens(sensitive: np.ndarray, completion: np.ndarray) -> np.ndarray:
    """Neither a secret nor the token after one, except that a completion sees secrets by design.

    Rows may lie end to end, since a row's first token is never trained.

    >>> sensitive = np.array([False, True, False, False, True, False])
    >>> completion = np.array([False, False, False, False, True, True])
    >>> trainable_tokens(sensitive, completion).astype(int).tolist()
    [1, 0, 0, 1, 0, 1]
    """
    follows_secret = np.zeros_like(sensitive)
    follows_secret[1:] = sensitive[:-1]
    return ~sensitive & (completion | ~follows_secret)
