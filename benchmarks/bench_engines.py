"""The embedded model's tokens a second on short prompts: in this process, and on llama.cpp."""

import asyncio
import statistics

from llama import llama_server, require
from measure import heading, row
from session import SOURCE, timed

from editact import Message, Request
from editact.config.loading import load_settings
from editact.models.role import RoleModel

FILES = ("smol.gguf", "smol-q4.gguf")
ROUNDS = 3

require(*FILES)


async def rates(endpoint):
    model = RoleModel(load_settings(actor=endpoint), "actor")

    def ask(text, cap):
        return timed(model.ask(Request(messages=[Message.of("user", text)], max_tokens=cap)))

    await ask("Hello.", 1)
    reading, writing = [], []
    for number in range(ROUNDS):
        read = await ask("\n".join(SOURCE[300 + 25 * number :][:25]), 1)
        reading.append(read.read / read.seconds)
        await ask(story := f"Tell a long story about {number} ships.", 1)
        told = await ask(story, 24)  # Its prompt is now cached.
        writing.append(told.written / told.seconds)
    return "{:.0f} and {:.1f}".format(*map(statistics.median, (reading, writing)))


heading("Tokens read and written a second, medians")
for file in FILES:
    with llama_server(file) as served:
        row(f"llama.cpp's server, {file}", asyncio.run(rates(served)))
row("in this process", asyncio.run(rates({})))
