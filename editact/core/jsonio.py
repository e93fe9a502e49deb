"""JSON in and out: fast for the usual text, and safe for text with lone surrogates."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import pydantic_core

Json = dict[str, Any]

_TOO_DEEP = "the JSON is nested too deeply"
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


def without(fields: Json, *keys: str) -> Json:
    """Return a copy of an object that lacks these keys."""
    return {key: value for key, value in fields.items() if key not in keys}


def encode(value: Any) -> bytes:
    """Return compact UTF-8 JSON."""
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null")
    except (pydantic_core.PydanticSerializationError, UnicodeError):
        # UTF-8 cannot hold a lone surrogate, but a JSON escape can.
        return json.dumps(value, separators=(",", ":"), default=str).encode()


def decode(data: str | bytes) -> Any:
    """Parse strict JSON, or raise `ValueError`."""
    try:
        return pydantic_core.from_json(data, allow_inf_nan=False)
    except (ValueError, TypeError):
        return _loads(data, float, _refuse_constant)


def decode_with_nan(text: str) -> Any:
    """Parse as `decode` does, but take NaN and Infinity, which Python programs write, for null."""
    try:
        return decode(text)
    except ValueError:
        return _loads(text, float, lambda _: None)


def decode_as_written(text: str) -> Any:
    """Parse as `decode` does, but so that `str` gives each decimal number as it was written."""
    return _loads(text, _WrittenFloat, _refuse_constant)


def decode_items(text: str) -> Iterator[tuple[Any, int, int]]:
    """Parse the values that open a text, with commas between, or raise `ValueError`.

    Yields:
        Each value, with its start and its end.
    """
    start = 0
    while True:
        try:
            item, end = _STRICT.raw_decode(text, start)
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        yield item, start, end
        if not (comma := _COMMA.match(text, end)):
            return
        start = comma.end()


class _WrittenFloat(float):
    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _loads(data: str | bytes, number: type[float], constant: Callable[[str], None]) -> Any:
    try:
        return json.loads(data, parse_constant=constant, parse_float=number)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_STRICT = json.JSONDecoder(parse_constant=_refuse_constant)
