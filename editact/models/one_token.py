"""An answer that is read from the probabilities of a reply's first token."""

import math
from collections.abc import Sequence

from editact.core.protocols import Completion, Request

TOP_LOGPROBS = 20


def for_one_token(request: Request) -> Request:
    """Ask only for the first token, and for its likeliest rivals."""
    return request.changed(max_tokens=1, top_logprobs=TOP_LOGPROBS, temperature=0.0)


def odds_among(reply: Completion, words: Sequence[str]) -> dict[str, float]:
    """Share the probability among lower-case words. It is empty if none of them has any.

    With no logprobs, the word that the model wrote has it all.
    """
    mass = dict.fromkeys(words, 0.0)
    for token, logprob in (reply.top_logprobs or {reply.message.text: 0.0}).items():
        if (word := token.strip().rstrip(".").lower()) in mass:
            mass[word] += math.exp(logprob)
    total = sum(mass.values())
    return {word: each / total for word, each in mass.items()} if total else {}
