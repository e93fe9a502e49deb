import pytest

from editact.tasks.generator.expected import expect

COUNT = expect(12, "How many of the 3 files' lines hold ERROR?")
COST = expect(36, "What is the total?", operands=(9, 4))
CITY = expect("Lima", "Where does Rosa live?", ["Lima", "Oslo"])
VERSION_QUESTION = "Which version of rich is listed? Say none if it is not listed."
VERSION = expect("1.2.3", VERSION_QUESTION, ["1.2.3", "4.0.1"])
MISSING = expect(None, VERSION_QUESTION, ["4.0.1"])


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        (COUNT, "12"),
        (COUNT, "12 app.log"),
        (COUNT, "There are **12** such lines in the 3 files."),
        (COUNT, "Twelve."),
        (COST, "9 x 4 = $36.00"),
        (COST, "4 items at 9 each cost 36."),
        (CITY, "Rosa lives in LIMA."),
        (CITY, "Rosa,Lima"),
        (VERSION, "rich==1.2.3"),
        (MISSING, "None."),
        (MISSING, "rich isn\u2019t listed."),
        (MISSING, "There is no such package."),
    ],
)
def test_a_right_reply_passes_in_a_sentence_too(expected, reply):
    assert expected.accepts(reply)


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        (COUNT, ""),
        (COUNT, "112"),
        (COUNT, "-12"),
        (COUNT, "12.5"),
        (COUNT, "12 or 13"),
        (COUNT, "It is 09:12."),
        (COUNT, "12 " + "and so on " * 20),
        (COST, "9 x 4"),
        (CITY, "Lima or Oslo"),
        (CITY, "Limassol"),
        (VERSION, "1.2.30"),
        (VERSION, "1.2.3, or none"),
        (MISSING, ""),
        (MISSING, "None, or 4.0.1"),
        (MISSING, "grep: list.txt: No such file or directory"),
        (MISSING, "I have no idea."),
        (MISSING, "I don't have a tool for that."),
        (MISSING, VERSION_QUESTION),
    ],
)
def test_a_wrong_hedged_or_empty_reply_fails(expected, reply):
    assert not expected.accepts(reply)
