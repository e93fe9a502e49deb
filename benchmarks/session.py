"""A fixed run for the benchmarks on a real server, so that each judge has the same work."""

import inspect
import os
import textwrap

from editact import Message
from editact.core.config import load_settings
from editact.loop.actor import system_prompt
from editact.tools.finish import Finish
from editact.tools.shell import ExecuteBash

TOOLS = (ExecuteBash.spec, Finish.spec)
SOURCE = inspect.getsource(textwrap).splitlines()
LINES = 12


def served(variable):
    server = {"model": "smol", "base_url": os.environ[variable], "timeout_sec": 1200}
    return server | {"actions": "text", "temperature": 0}


def opening():
    task = Message.of("user", "Which method in textwrap.py expands tabs?")
    return [system_prompt(load_settings(), TOOLS, brief=True), task]


def turn(number):
    """Read on in a file of Python's own, a few lines at a time."""
    first, last = number * LINES + 1, (number + 1) * LINES
    command = {"command": f"sed -n {first},{last}p textwrap.py"}
    call = {"id": f"c{number}", "function": {"name": "execute_bash", "arguments": command}}
    thought = f"I have not yet seen where tabs are expanded, so I read lines {first} to {last}."
    proposal = Message.of("assistant", thought, tool_calls=[call])
    return proposal, Message.of(
        "tool", "\n".join(SOURCE[first - 1 : last]), tool_call_id=call["id"]
    )
