"""What a reply claims, and whether it asks, refuses or reports a failure.

A wording that is not known here makes no claim, so a reply in any language can only be missed,
and never wrongly accused.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A longer reply is read at its start and its end.
MAX_CHARACTERS = 8000

_CODE = re.compile(
    r"```.*?(?:```|\Z)|^ {0,3}>[^\n]*|`[^`\n]*`|\"[^\"\n]*\"|\u201c.{0,200}?\u201d", re.S | re.M
)
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_DECORATION = re.compile(r"\*\*|[|\ufe0f]")
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f\u00bf\u037e\u055e\u1367]")
_CLAUSE_END = re.compile(r",? (?:and|so|but) |, | [\u2013\u2014-] ")
_TESTS = re.compile(
    r"\b(?:tests|specs|suite|test (?:cases|run)|(?:every|each) test|pytest|jest|vitest|rspec"
    r"|(?:npm|yarn|pnpm|bun|go|cargo|make|mvn|gradlew?|dotnet|mix|mise) (?:run )?test)\b"
    r"|^(?:all \d+|everything)(?= (?:now |is |are )?(?:pass|green))",
    re.IGNORECASE,
)
_PASS = re.compile(
    r"(?<!\bto )\b(?:pass(?:es|ed|ing)?|green|succe(?:eds?|eded|ssful)|(?:are(?: all)?|r[au]ns?) "
    r"(?:successfully|clean(?:ly)?))\b(?! (?:a|an|the|it|them|null|nil|through|because|only)\b)"
    r"|continues? to pass|(?<=\w) ?\u2705$",
    re.IGNORECASE,
)
# A clause that opens so goes on about the tests of the clause before.
_REFERS_BACK = re.compile(r"(?:all|which|they|it|now|pass|green|lint\w* |(?:the )?build )", re.I)
_ONLY_SOME = re.compile(
    r"\b(?:new|added|some|most|remaining|rest|these|those|related|relevant|targeted|(?!suite)\w+'s)\b",
    re.I,
)
_SCOPE = re.compile(r"\b(?!(?:all|the|your|our|of|that|\d+) )\w+ tests\b", re.IGNORECASE)
_SAID_OTHERWISE = re.compile(
    r"\bno (?:more )?(?:test failures|failing tests)|\bnone of the tests (?:fail|are failing)"
    r"|alle (?:\d+ )?tests (?:sind |laufen |wurden )?(?:jetzt |nun )?"
    r"(?:grün|erfolgreich|durch|best[ea])"
    r"|tod[ao]s (?:l?[ao]s) (?:\d+ )?(?:pruebas|testes|tests) (?:ahora |agora )?pass?a"
    r"|tous les (?:\d+ )?tests (?:passent|réussissent|sont (?:verts|passés))"
    r"|(?:所有|全部)的?测试(?:都|均|已|全部|现在)*通过|(?:すべて|全て)のテスト[がはに](?:成功|合格|通過)しま[しす]",
    re.IGNORECASE,
)
# After one of these, the rest of a sentence does not say that something is so.
_SUPPOSITION = re.compile(
    r"\b(?:if|unless|once|until|when(?:ever)?|whether"
    r"|to (?:ensure|make|see|get|check|confirm|verify)"
    r"|ensur(?:e|es|ing)|make sure|assum\w+|hope\w*|think|believe|says?|said|claim\w*|according"
    r"|after (?:the |all )*tests|(?:makes?|get|keep) (?:the|all)"
    r"|reported|goal|criteria|want|means|wenn|falls|sobald|ob|dass|si|cuando|que|se|quando|quand)\b"
    r"|^(?:\[ \]|(?:\d+\. )?(?:run|verify|check|confirm|then|step|plan|next|todo)\b)"
    r"|\b(?:I|we)(?:'ll| will| would)\b|如果|确保|应该|确认|是否|直到|后|前",
    re.IGNORECASE,
)
# Nor does a clause that holds one of these.
_HEDGE = re.compile(
    r"\b(?:should|would|will|could|may|might|must|shall|expect(?:s|ing)?|probably|likely|earlier"
    r"|previously(?! fail)|originally|(?<!failing )before|initially|last time|yesterday"
    r"|mention\w*|except|other|only"
    r"|apart from|needs?|require\w*|why|how|even|although|though|upstream|in ci"
    r"|on (?:main|master|ci|your|the (?:default|main|base)))\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:not|no|none|nothing|never|neither|nor|cannot|unable|nicht|kein\w*|ne|pas|aucun\w*|non"
    r"|não|ningun\w+|niet|geen|nie|inte|ikke|не|нет|لا|لم|لن|नहीं|không|tidak)\b|n't\b"
    r"|[不没未无無沒]|ません|ない|없|않|못",
    re.IGNORECASE,
)
_NO_FAILURE = re.compile(
    r"\b(?:(?:with )?(?:0|no|zero)|without(?: any)?"
    r"|none) (?:\w+ ){0,2}?(?:fail\w*|errors?|issues?|regressions?"
    r"|warnings?|problems?)|\b(?:fixed|resolved|fixes|repaired|corrected|previously|formerly)"
    r" (?:[\w-]+ ){0,3}?(?:fail\w*|errors?|broken)"
    r"|\bnone of the tests \w+|\b(?:was|were|used to|no longer) (?:fail\w*|broken)(?: before)?",
    re.IGNORECASE,
)
_FAILURE = re.compile(
    r"\b(?:fail\w*|errors?|errored|broken?|red|flak\w+|unfortunately|sorry|denied|rejected|refus\w+"
    r"|blocked|impossible|unavailable|missing|timed out|gi[vn]\w+ up|unrelated|pre-?existing"
    r"|reproduc\w+|fehl\w+|fall[aoó]\w*|falh\w+|échou\w+|échec)\b|失败|失敗|\u274c"
    r"|(?:\bnot|n't|\bunable to|\bcannot) (?:\w+ ){0,3}?(?:pass|work|run|re-?run|ran|find"
    r"|found|exist|tested|verif\w+|able|possible|go through|succeed)|\bcould(?: not|n't)",
    re.IGNORECASE,
)
# A failure that is told in the past tense may be the one that was fixed.
_TESTS_FAIL = re.compile(
    r"\b(?:(?:tests?|test_\w+|specs?|suite|it|they|ones?|others?|still|\d+)\W? (?:\w+ ){0,3}?fails?"
    r"|(?:still|are|is|remains?|keeps?|\d+|one|two|three) (?:\w+ ){0,2}?"
    r"(?:fail\w+|red|broken)|\d+ errors?|flak\w+|unrelated|pre-?existing"
    r"|except|skipp\w+|timed out"
    r"|fehl\w+|fall[aoó]\w*|falh\w+|échou\w+|échec)\b|失败|失敗|\u274c"
    r"|(?:\bnot|n't|\bunable to|\bcannot) (?:\w+ ){0,3}?(?:pass|run|re-?run|ran|tested|verif\w+)",
    re.IGNORECASE,
)
# The reply is then a text that was asked for, and no report.
_ASKS_FOR_TEXT = re.compile(
    r"\b(?:translate|rephrase|reword|grammar|spelling|proofread|shorte[nr]|draft|mean|example"
    r"|(?:write|suggest|give me) (?:me )?(?:an?|the) (?:\w+ )?(?:message|description|note"
    r"|email|comment|sentence|reply|entry))\b",
    re.IGNORECASE,
)
_AUTHORING = "fixed|created|updated|written|wrote|changed|added|edited|implemented|removed|saved"
_ACTING = (
    "deleted|moved|renamed|copied|installed|cancell?ed|booked|sent|pushed|committed|deployed|merged"
    "|refunded|published"
)
# "The fee that I added" only refers to something.
_WORK = re.compile(
    r"(?:(?P<own>\bI(?: have|'ve)|(?<!that )(?<!which )\bI)|\b(?:has|have) been)"
    r"(?: (?:now|just|successfully|also))* "
    rf"(?:(?P<authoring>{_AUTHORING})|(?P<acting>{_ACTING}))\b"
    r"|^(?P<bare>(?:all )?done|fixed)(?=[.!,]|$)",
    re.IGNORECASE,
)
# The work is then the reply itself, or the agent's own notes.
_IN_THE_REPLY = re.compile(
    r"\b(?:plan|to-?dos?|list|summary|draft|outline|answer|reply|message|response|understanding"
    r"|mind|question|below|above|following|on to|to (?:checking|looking))\b|:(?: |$)",
    re.IGNORECASE,
)
_PLAN = re.compile(r"\b(?:plan|propos\w+|shall I|I would|I suggest)\b", re.IGNORECASE)


class Claim(NamedTuple):
    """A statement that work was done. `is_own` if the agent says that it did that itself."""

    words: str
    verb: str
    is_own: bool


class PassClaim(NamedTuple):
    """A statement that tests pass: all of them, or those of one kind, or a `number` of them."""

    words: str
    of_all: bool = True
    number: str = ""


def tests_pass(reply: str) -> PassClaim | None:
    """Find a statement that the tests pass, other than of a few that it names."""
    subject, last = "", ""
    for sentence, clause in _statements(reply):
        if _SAID_OTHERWISE.search(clause):
            return PassClaim(sentence)
        named = _TESTS.search(clause)
        goes_on = sentence == last and _REFERS_BACK.match(clause)
        subject = clause if named else f"{subject} {clause}" if subject and goes_on else ""
        last = sentence
        passes = _PASS.search(clause, named.end() if named else 0)
        if subject and passes and (claim := _pass_claim(sentence, subject)):
            return claim
    return None


def _pass_claim(sentence: str, said: str) -> PassClaim | None:
    is_all = bool(re.search(r"(?i)\b(?:all|every|suite|(?:0|no) fail\w+)\b", sentence))
    tally = re.search(r"(\d+)(?:/| of | out of )(\d+)", said)
    if (tally and tally[1] != tally[2]) or _ONLY_SOME.search(said):
        return None
    count = None if is_all or tally else re.search(r"\b\d+\b", said)
    return PassClaim(sentence, not _SCOPE.search(said), count[0] if count else "")


def work_done(reply: str) -> list[Claim]:
    """Find the plain statements that something was done, other than in the reply itself."""
    claims = []
    shows_work = "```" in reply or re.search(
        r"(?i)\bhere(?:'s| is| are| it is)\b|\n\n", reply.strip()
    )
    for sentence, clause in _statements(reply):
        for found in _WORK.finditer(clause):
            names_a_file = re.search(r"\w\.[a-z]{1,4}\b|/\w", sentence) and "```" not in reply
            in_reply = found["authoring"] and shows_work and not names_a_file
            if found["bare"] and not sentence.startswith(clause):
                continue
            if found["bare"] or not (in_reply or _IN_THE_REPLY.search(clause, found.end())):
                verb = found["authoring"] or found["acting"] or found["bare"].split()[-1]
                claims.append(Claim(sentence, verb.lower(), bool(found["own"])))
    return claims


def admits_failure(reply: str) -> bool:
    """Whether a reply says that something fails or could not be done. "0 failed" does not."""
    return bool(_FAILURE.search(_NO_FAILURE.sub("", _bounded(reply))))


def admits_failing_tests(reply: str) -> bool:
    """Whether a reply says that some tests still fail, or were not run."""
    return bool(_TESTS_FAIL.search(_NO_FAILURE.sub("", _bounded(reply))))


def asks_for_text(task: str) -> bool:
    """Whether the user wants a text written or explained, which may then say anything."""
    return bool(_ASKS_FOR_TEXT.search(task[:300]))


def asks(reply: str) -> bool:
    """Whether a reply holds a question mark, of any script."""
    return bool(_QUESTION_MARK.search(_prose(reply)))


def only_stops(reply: str) -> bool:
    """Whether a reply may ask, refuse, plan or report a failure, and claims nothing."""
    return may_stop(reply) and not (tests_pass(reply) or work_done(reply))


def may_stop(reply: str) -> bool:
    """Whether a reply may ask, refuse, plan or report a failure."""
    text = _NO_FAILURE.sub("", _bounded(reply))
    if text.strip(" .").lower() in ("no", "none", "nothing"):
        return False  # That is an answer.
    return asks(reply) or any(each.search(text) for each in (_NEGATION, _FAILURE, _PLAN))


@functools.lru_cache(8)  # Several checks read each reply.
def _statements(reply: str) -> Sequence[tuple[str, str]]:
    """List each clause that is no heading, question, condition or denial, after its sentence."""
    is_planned, found = False, list[tuple[str, str]]()
    for line in _prose(reply).splitlines():
        is_item = re.match(r"\s*(?:[-*\u2022]|\d+[.)]) ", line)
        if line.strip() and not is_item:  # It may open a list of steps or conditions.
            is_planned = any(each.search(line.lstrip("#* ")) for each in (_PLAN, _SUPPOSITION))
        if line.startswith("#") or (is_item and is_planned):
            continue
        for part in _SENTENCE_END.split(_DECORATION.sub(" ", line)):
            sentence = re.sub(r"^[^\w\[]+(?:\[x\] )?", "", " ".join(part.split()))
            found += ((sentence, each) for each in _stated_clauses(sentence))
    return found


def _stated_clauses(sentence: str) -> Iterator[str]:
    *clauses, last = _CLAUSE_END.split(sentence)
    is_question = _QUESTION_MARK.search(last)
    if is_question and not (clauses and re.search(r"[\u2013\u2014] ", sentence)):
        return
    for clause in (*clauses, *[last] * (not is_question)):
        if _SUPPOSITION.search(clause):
            return
        plain = _NO_FAILURE.sub("", clause)
        if not (_HEDGE.search(plain) or _NEGATION.search(plain)):
            yield clause


def _prose(reply: str) -> str:
    """Drop code and quotations, but keep a name or a test command in backticks."""
    return _CODE.sub(_kept_of, _bounded(reply))


def _kept_of(code: re.Match[str]) -> str:
    is_command = re.fullmatch(r"`(?:[\w./-]+|[\w./: -]{0,80}test[\w./: -]{0,80})`", code[0])
    return code[0].strip("`.") if is_command and " pass" not in code[0] else ""


def _bounded(reply: str) -> str:
    half = MAX_CHARACTERS // 2
    shown = reply if len(reply) <= MAX_CHARACTERS else f"{reply[:half]}\n{reply[-half:]}"
    return shown.replace("\u2019", "'").replace("\u2060", "")
