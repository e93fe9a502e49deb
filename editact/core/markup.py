"""Text from users, models and tools, kept from being read as a prompt's own structure."""

import html
import re

# Servers read these in any text as the structure of the chat, or as a verdict.
_ALWAYS = ("action_type", "think", "tool_call", "tool_response")


class Markup:
    """A prompt's tags. Chat-template tokens such as `<|im_end|>` always count among them."""

    def __init__(self, *tags: str) -> None:
        tag = rf"[ \t]{{0,8}}/?[ \t]{{0,8}}(?:{'|'.join(tags + _ALWAYS)})\b"
        self._opener = re.compile(rf"<(?={tag}|[|\uff5c]\w[^\s<>]{{0,40}}>)", re.IGNORECASE)

    def escaped(self, text: str) -> str:
        """Keep a text from opening or closing any of them."""
        return self._opener.sub("&lt;", text)

    def tagged(self, tag: str, text: str, **attributes: object) -> str:
        """Write a text as a block that nothing in it can close. Empty attributes are left out."""
        shown = "".join(
            f' {name}="{html.escape(str(value))}"' for name, value in attributes.items() if value
        )
        return f"<{tag}{shown}>\n{self.escaped(text)}\n</{tag}>\n"
