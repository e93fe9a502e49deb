import asyncio

import pytest

from editact.sandbox import open_sandbox
from editact.tools import sandbox_tools


@pytest.fixture(scope="module")
def box():
    with open_sandbox(kind="bubblewrap") as sandbox:
        yield sandbox


@pytest.fixture
def edit(box):
    return lambda command, path="f", **rest: sandbox_tools(box)[1].run(
        {"command": command, "path": path, **rest}
    )


@pytest.mark.parametrize(
    ("arguments", "observation"),
    [
        ({"command": "echo hi"}, "hi"),
        ({"command": "true", "timeout": 0}, "(no output)"),
        ({"command": "echo no; false"}, "no\n[exit status 1]"),
        ({"command": "sleep 99", "timeout": 0.2}, "[The command timed out and was killed.]"),
    ],
)
async def test_bash_reports_output_exit_status_and_timeout(box, arguments, observation):
    assert await sandbox_tools(box)[0].run(arguments) == observation


def test_a_created_file_and_its_folder_can_be_viewed(edit):
    edit("create", "deep/er/f", file_text="a\nb\u2028c\nd")
    assert edit("view", "deep/er/f") == "     1\ta\n     2\tb\u2028c\n     3\td"
    assert edit("view", "deep/er/f", view_range=[3, -1]) == "     3\td"
    assert edit("view", "deep") == "deep/er\ndeep/er/f\n"


@pytest.mark.parametrize(
    ("before", "arguments", "after"),
    [
        (b"a\nb\n", {"old_str": "b", "new_str": "c\nd"}, b"a\nc\nd\n"),
        (b"a\r\nb\r\nc\r\n", {"old_str": "a\nb", "new_str": "x\ny"}, b"x\r\ny\r\nc\r\n"),
        (b"\xef\xbb\xbfa\t\xe9 b", {"old_str": " b"}, b"\xef\xbb\xbfa\t\xe9"),
        (b"a\nb\n", {"insert_line": 0, "new_str": "x"}, b"x\na\nb\n"),
        (b"a\r\nb", {"insert_line": 2, "new_str": "x\n"}, b"a\r\nb\r\nx\r\n"),
    ],
)
def test_an_edit_changes_only_what_it_names(box, edit, before, arguments, after):
    box.write_file("f", before)
    assert edit("str_replace" if "old_str" in arguments else "insert", **arguments).startswith(
        "Edited"
    )
    assert box.read_file("f") == after


@pytest.mark.parametrize(
    ("command", "arguments", "cause"),
    [
        ("str_replace", {"old_str": "aa"}, "more than once"),
        ("str_replace", {"old_str": "z"}, "does not occur"),
        ("str_replace", {"old_str": ""}, "empty"),
        ("insert", {"insert_line": 5, "new_str": "x"}, "0 to 1"),
        ("create", {}, "needs file_text"),
        ("view", {"view_range": [2, 9]}, "1 to 1"),
    ],
)
def test_a_bad_edit_says_why_and_changes_nothing(box, edit, command, arguments, cause):
    box.write_file("f", b"aaa\n")
    with pytest.raises(ValueError, match=cause):
        edit(command, **arguments)
    assert box.read_file("f") == b"aaa\n"


async def test_cancelling_a_command_kills_it(box):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.5):
            await sandbox_tools(box)[0].run({"command": "sleep 3000; touch late", "timeout": 3000})
    assert box.run("pgrep sleep || ls late").exit_code == 2
