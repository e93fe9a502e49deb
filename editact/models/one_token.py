"""Reading an answer from the probabilities of a reply's first token."""

import math
from collections.abc import Sequence

from editact.core.protocols import Completion, Request

TOP_LOGPROBS = 20


def for_one_token(request: Request) -> Request:
    """Change a request to ask for one token, with the likeliest alternatives."""
    return request.changed(max_tokens=1, top_logprobs=TOP_LOGPROBS, temperature=0.0)


def odds_among(reply: Completion, words: Sequence[str]) -> dict[str, float]:
    """Return the normalized probability of each lower-case word, or nothing if none has any.

    With no logprobs, the word that the model wrote has probability 1.
    """
    mass = dict.fromkeys(words, 0.0)
    for token, logprob in (reply.top_logprobs or {reply.message.text: 0.0}).items():
        if (word := token.strip().rstrip(".").lower()) in mass:
            mass[word] += math.exp(logprob)
    total = sum(mass.values())
    return {word: each / total for word, each in mass.items()} if total else {}
