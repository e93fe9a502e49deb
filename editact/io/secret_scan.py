"""Masking credentials, and the user's own patterns, in records, traces and exports.

detect-secrets knows many providers' key formats. Its own scanner reports lines of files, and this
replaces spans of text. Text may be inside JSON, so no span takes in a quote or a backslash.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from editact.core.grouping import group_by
from editact.io.redaction import MASK, MIN_KEY_LENGTH, redact

if TYPE_CHECKING:
    from detect_secrets.plugins.base import RegexBasedDetector

# A longer line is data, such as a minified script. It is searched in overlapping pieces, because
# some of the library's patterns take time that grows with the square of a line's length.
PIECE_CHARACTERS, OVERLAP_CHARACTERS = 2000, 500
LONGEST_NAME, SHORTEST_KEY, SHORTEST_SECRET = 100, 16, MIN_KEY_LENGTH - 1
REMEMBERED_SECRETS, REMEMBERED_TEXTS, REMEMBERED_PIECES = 200, 100_000, 2000

# The library's patterns for these match a key's first line alone, any text in a URL, or any base64.
_REPLACED_DETECTORS = ("Private Key", "Basic Auth Credentials", "Azure Storage Account access key")
# They hold a record together, so only a key in use is masked in them.
_STRUCTURE = frozenset(
    {"id", "tool_call_id", "source_call_id", "conversation_id", "session_id", "trace_id", "task_id"}
    | {"type", "role", "author", "status", "label", "intervention", "arm", "variant", "timestamp"}
    | {"check", "unjudged", "strategy", "format", "signature", "encrypted_content"}
)

_QUOTE = r"""\\{0,3}["']"""
# Between quotes, or else up to a space, a bracket or the next parameter.
_VALUE = (
    rf"(?:{_QUOTE})?(?P<secret>(?<=[\"'])[^\s\"'\\]{{1,4000}}+(?={_QUOTE})"
    r"""|(?:[^\s"'`\\(){}\[\]<>,;&]|[&;,<>](?![\w./-]{0,40}[=>]|[\s"'\\)\]}<]|$)){1,4000}+"""
    r")(?P<call>(?<![\"'])[(\[{])?"
)
_FIELD = r"[\w*.@-]{1,63}:"
_END = r"(?=\r?$|\\[rn]|\\?[\"'])"
_PASSWORD_NAME = (
    r"pass(?:w(?:or)?d|phrase|code)|_p(?:ass|w)\b|\.p(?:ass|w)\b|pwd|rootpw|bindpw|psk\b|secret"
    r"|contrase[ñn]a"
)
# Each choice opens with a plain character, which makes the search several times as quick.
_NAME = re.compile(
    rf"{_PASSWORD_NAME}|token|credential|authorization|auth(?![a-z])|pass(?![a-z])|bearer|cookie"
    r"|hmac|salt\b|key(?:-data|(?![a-z]))(?<![^\w.?&-]key)(?<!^key)|sess(?:ion)?_?id"
    r"|sig(?<=[?&-]sig)(?:nature)?\b"
)
# What may stand between a name and its value: an operator, a tag's end, or a field named `value`.
_AFTER_A_NAME = re.compile(
    rf"(?:\w{{0,30}}(?:{_QUOTE}\]?)?(?:: ?str)?[ \t]{{0,20}}(?::=?|=>?)|>(?:<!\[CDATA\[)?"
    r"|</key>\s{0,40}<string>| {1,20}\|"
    rf"|(?:{_QUOTE})?,?(?:\s|\\n){{1,40}}(?:\d+\s+)?(?:{_QUOTE})?value(?:{_QUOTE})? ?[:=]"
    rf"|{_QUOTE},(?:{_QUOTE}value{_QUOTE}:)?|(?P<space>[ \t](?:is:? )?))[ \t]{{0,20}}"
    rf"(?:(?:{_QUOTE})?(?:Basic|Bearer|Token|token|ApiKey|Key|Bot|Negotiate) )?{_VALUE}",
    re.MULTILINE,
)
# A program, and its flag for a password.
_FLAGS = {
    r"mysql\w*|mariadb[\w-]*|7z": "-p",
    r"sshpass|login|mongo\w*|cqlsh": "-p ?",
    r"htpasswd|mosquitto_passwd": r"-\w*b\w* (?:[^\s|;&>\"'\\]{1,200} ){1,5}(?![|&>]|2>)",
    r"openssl": "-[kK] ",
    r"keytool|jarsigner": r"-\w*(?:store|key)pass ",
    r"wget": r"--(?:\w+-)?password ",
    r"gh secret": "(?:-b|--body)[ =]",
    r"curl": r"""(?:-u ?|-U ?|--user[ =]|--proxy-user[ =])\\?["']?[^\s:"']{0,99}:""",
    r"https?|lftp|smbclient": r"-[auU] [^\s:,%]{1,99}[:,%]",
    r"redis-cli": "-a ",
    r"sqlcmd|zip": "-P ?",
    r"ldap\w+": "-w ",
}
# A whole name for a password, and a value that is no type, variable, label or constant.
_PASSWORD = r"(?i:pass(?:w(?:or)?d|phrase)|(?<=[a-z]_)(?:pass|pwd))"
_NO_WORD_OF_CODE = (
    r"(?![^\n\"'\\<;]{0,99}?(?i:pass(?:w|e\b|\b|phr)|pwd|wort|woord|senha|contrase))"
    r"(?!(?i:none|null|nil|true|false|undefined|str|string|text|bytes|bool(?:ean)?|secretstr"
    r"|required|optional|hidden)\b)"
)
_WORDS = rf"{_NO_WORD_OF_CODE}(?P<secret>[A-Za-z\d][A-Za-z\d_-]{{3,99}}+"
_LINE_START = r"(?:^|(?<=\\n)|(?<=[\t:\u2192\"]))[ +-]{0,40}+[\w.-]{0,60}?"
# Signs that open with plain characters, and so are quick to search for.
_A_PASSWORD = re.compile(r"p(?:ass(?:w|ph|(?<=_pass))|wd(?<=_pwd))")
_A_PROGRAM = re.compile(f"(?:{'|'.join(_FLAGS)}) ")
_A_VARIABLE = re.compile(r"=(?<=(?:KEY|KEN|RET|ORD|SWD|ASS|PWD|ASE)=)")
# In these places, even a plain word is the secret itself. Each has a word or a sign that the text
# must hold.
_SIGNS_AND_PLACES = (
    ("://", r"://[^\s:/@]{0,200}:(?!\d+[/?])(?P<secret>[^\s\"'\\]{1,200})@[\w.\[-]"),
    ("://", r"://(?P<secret>[\w-]{20,200})(?::x-oauth-basic)?@"),
    ("hooks", r"(?:slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{20,})"),
    ("login", rf"\blogin\s+\S{{1,200}}\s+(?:\d+\s+)?password\s+{_VALUE}"),
    ("machine", rf"\bmachine\s+\S{{1,200}}\s+password\s+{_VALUE}"),
    (":", rf":(?:\d{{4,5}}|\*):(?![\da-f]+:){_FIELD}{_FIELD}(?P<secret>[^\s\"'\\]++){_END}"),
    ("--", rf"--(?:[a-z]+-)?pass(?:word|phrase)?={_VALUE}"),
    ("--password-stdin", rf"echo (?:-n )?{_VALUE}[^\n]{{0,200}}--password-stdin"),
    ("chpasswd", rf"echo (?:{_QUOTE})?[\w.-]{{1,99}}:{_VALUE}[^\n]{{0,20}}chpasswd"),
    ("sudo -s", rf"echo {_VALUE} ?\| ?sudo -S"),
    ("rabbitmqctl", rf"rabbitmqctl (?:add_user|change_password) \S{{1,99}} {_VALUE}"),
    ("vault login", rf"vault login (?!-){_VALUE}"),
    ("alias set", rf"\bmc alias set (?:\S{{1,200}} ){{3}}{_VALUE}"),
    ("@", r"(?:sqlplus (?:-\w )?|oracle:thin:)\w{1,99}/(?P<secret>[^\s\"'\\@]{1,200})@"),
    (
        _A_PASSWORD,
        rf"{_PASSWORD}: [|>]-?(?:\n|\\n) {{1,40}}(?P<secret>[^\s\"'\\:]++){_END}",
    ),
    ("auth", rf"(?i:auth)=?\({_QUOTE}[^\s\"']{{0,99}}{_QUOTE}, ?(?={_QUOTE}){_VALUE}"),
    ("openssl passwd", rf"openssl passwd(?: -salt \S+| -\w+)*+ (?![\s-]){_VALUE}"),
    ("requirepass ", rf"\brequirepass {_VALUE}"),
    (" pass:", rf"-pass(?:in|out)? pass:{_VALUE}"),
    ("identified", rf"(?i:identified (?:with \w+ )?by )(?={_QUOTE}){_VALUE}"),
    ("password", rf"(?:(?i:with|encrypted|login) (?i:password)| PASSWORD) (?=\\?'){_VALUE}"),
    ("basic", r"(?i:authorization)\W{1,8}Basic (?P<secret>[A-Za-z0-9+/]{8,}=*)"),
    ("$", r"\$(?:[156y]|2[aby]|apr1|argon2id?)\$(?P<secret>[\w$./+=,]{28,})"),
    ("true\t", rf"\t(?:TRUE|FALSE)\t\d+\t\S+\t(?P<secret>[^\s\"'\\]{{16,}}){_END}"),
    *(
        (_A_PROGRAM, rf"(?:{program}) (?:[^\n|;&]{{0,300}}? )?{flag}(?![\s-]){_VALUE}")
        for program, flag in _FLAGS.items()
    ),
    (
        _A_VARIABLE,
        r"(?:^|(?<=[\t:\u2192\"])|(?<=\\n)|(?<=export )|(?<=ENV )|(?<=- )|(?<=^[+-]))"
        r"[A-Z_0-9]{0,60}(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PWD|PASSPHRASE)="
        rf"(?:{_QUOTE})?(?P<secret>[^\s\"'\\/~.(\[][^\s\"'\\]{{7,4000}}+)(?<![,()\[\]]){_END}",
    ),
)
_PLACES = {
    sign: [re.compile(pattern, re.MULTILINE) for _, pattern in places]
    for sign, places in group_by(_SIGNS_AND_PLACES, itemgetter(0)).items()
}
_PLACE_WORDS = [sign for sign in _PLACES if isinstance(sign, str)]
# A password that is plain words: between quotes or tags, as a whole line's value, or in a list.
_PLAIN_PASSWORDS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"{_PASSWORD}(?:{_QUOTE}\]?)? ?(?::=?|=>?) ?{_QUOTE}{_WORDS}(?: [a-z]++){{0,9}}){_QUOTE}",
        rf"{_PASSWORD}>{_WORDS})</",
        rf"{_LINE_START}{_PASSWORD}(?:: +|=){_WORDS})(?= +#|\r?$|\\[rn]|\\?\")",
        rf"(?:[;?&]|--from-literal=\w{{0,40}}?){_PASSWORD}={_WORDS})(?![.(\[])",
    )
]
# A private key's lines may be numbered, quoted or indented.
_PRIVATE_KEY = re.compile(
    r"(?:BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----|Private-Lines: )(?P<secret>(?:"
    r"(?:[^\n\"'\\]{0,120}?[A-Za-z0-9+/]{16,}+=*|(?:(?!-----)[^\n\"'\\]){0,120}+(?=\n|\\[rn]))"
    r"(?:\r?\n|(?:\\r)?\\n|(?= |-----|\Z)))++)"
)
_COOKIES = re.compile(r"(?:cookie\W{1,6}| -b )[^\n]{1,8000}")
_COOKIE = re.compile(r"=(?P<secret>[^\s;\"'\\]{12,})")
_PREFIXED = re.compile(
    r"\b(?:glpat-|glrt-|glsa_|npm_|pypi-Ag|dop_v1_|dckr_pat_|shp(?:at|ss)_|xapp-|xai-|hv[sb]\.|r8_"
    r"|ya29\.|GOCSPX-|whsec_|[rs]k_(?:live|test)_|pplx-|nvapi-|tvly-|tskey-|lin_api_|ntn_|sbp_"
    r"|sk-|sntry[su]_|lsv2_|ATATT|AGE-SECRET-KEY-|dapi(?=[\da-f]{32})|ASIA(?=[A-Z\d]{16}\b)"
    r"|\d{8,10}:AA)[\w.-]{16,}"
)
_IN_A_CONFIG = re.compile(
    r"((?:password|passwd|secret|api[_-]?key|token)[\"']?[ \t]{0,20}[:=][ \t]{0,20}[\"']?)"
    r"[^\s\"',(\[]{6,}+(?![(\[])",
    re.IGNORECASE,
)
_AN_EXAMPLE = re.compile(
    r".{1,3}|(?:my|your)?_?(?:pass(?:\W\w*)?|passwo?r?d|token)|.*(?:example|x{6}|\.\.\.).*", re.I
)
# A text's outline has an x for all but its spaces, so that a long word is quick to search for.
_OUTLINE = bytes(ord(" " if chr(code).isspace() else "x") for code in range(256))
_LONG_WORD = re.compile(b"x" * SHORTEST_KEY + b"x*")
_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SNAKE_CASE = re.compile(r"_*(?:\d{1,4}_)?[A-Za-z]+\d{0,3}(?:_(?:[A-Za-z]+\d{0,3}|\d{1,4}))+")
_JOINED_WORDS = re.compile(
    r"[\d.]+e-?\d+|urn:.*|os\.environ/.*|[a-z]+\d?(?:[-_:][a-z\d]{1,3}|[-_:][a-z]+\d{0,3})+"
)
_REFERENCE = re.compile(r"[$%{<*\[]|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\Z")

_WITH_TEXT = (str, dict, list, tuple)

_masks: dict[str, re.Pattern[str]] = {}
# Hashes of texts with no secret, since each of a run's training rows repeats its history.
_clean: set[int] = set()


def add_masks(patterns: Iterable[str]) -> None:
    """Mask what these regular expressions match from now on."""
    global _masks
    _masks = _masks | {pattern: re.compile(pattern) for pattern in patterns}


def scrub(text: str) -> str:
    """Mask keys in use, likely credentials and the user's patterns in a text."""
    return str(Scrubber().scrubbed(text))


def without_credentials(text: str) -> str:
    """Apply `scrub`, and mask whatever is assigned to a secret's name. That can damage code."""
    return _IN_A_CONFIG.sub(rf"\1{MASK}", scrub(text))


class Scrubber:
    """Masks JSON-like data. A credential that it has found is also masked where it stands alone."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def scrubbed(self, value: Any, name: str = "") -> Any:
        """Return a masked copy of a value, which may be that of a field with this name."""
        if isinstance(value, dict):
            return self._fields(value, name)
        if isinstance(value, (list, tuple)):
            return [self.scrubbed(item, name) for item in value]
        if not (isinstance(value, str) and value):
            return value
        if name in _STRUCTURE or value.startswith("data:image/"):
            return redact(value)
        named = _sign_in_name(name)
        if named and re.fullmatch(r"\S{1,4000}", value) and _is_secret(value, named):
            return MASK
        if (masked := self._text(value)) != value and name == "arguments" and _is_json(value):
            return masked if _is_json(masked) else self._in_json(value)
        return masked

    def _fields(self, fields: dict[Any, Any], name: str) -> dict[Any, Any]:
        # A space before a name marks it as a tool's own, and not the record's.
        mark, masked = " " * (name == "arguments" or name.startswith(" ")), dict(fields)
        for key, item in fields.items():
            is_too_short = isinstance(item, str) and len(item) < SHORTEST_SECRET and not _masks
            if isinstance(item, _WITH_TEXT) and not is_too_short:
                masked[key] = self.scrubbed(item, f"{mark}{key}")
        return masked

    def _text(self, text: str) -> str:
        text = redact(text)
        spans = [each.span() for mask in _masks.values() for each in mask.finditer(text) if each[0]]
        if len(text) >= MIN_KEY_LENGTH and hash(text) not in _clean:
            secrets = list(secret_spans(text))
            if len(_clean) >= REMEMBERED_TEXTS:
                _clean.clear()
            _clean.update([] if secrets else [hash(text)])
            for secret in (text[start:end] for start, end in secrets):
                if len(self._found) < REMEMBERED_SECRETS and _is_distinctive(secret):
                    self._found[secret] = None
            spans += secrets
        text = _masked_at(spans, text) if spans else text
        for secret in self._found:
            text = text.replace(secret, MASK)
        return text

    def _in_json(self, text: str) -> str:
        """Mask each text and number by itself, so that a call's arguments stay valid JSON."""

        def masked(found: re.Match[str]) -> str:
            plain = json.loads(found[0]) if found[0].startswith('"') else found[0]
            return found[0] if (new := self._text(plain)) == plain else json.dumps(new)

        return re.sub(r'"(?:[^"\\]|\\.)*+"|-?\d[\d.eE+-]*', masked, text)


@functools.lru_cache(REMEMBERED_PIECES)
def _sign_in_name(name: str) -> str:
    """Return the part of a field's name that says that its value is a secret, or ""."""
    return found[0] if (found := _NAME.search(name.lower())) else ""


def _masked_at(spans: list[tuple[int, int]], text: str) -> str:
    pieces, position = list[str](), 0
    for start, end in sorted(spans):
        pieces += [text[position:start], MASK] if start >= position else []
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each likely credential."""
    yield from key_spans(text)
    lower = text.replace("\u0130", "I").lower()  # That letter alone would grow longer.
    flagged = [line for line in text.split("\n") if " -" in line] if " -" in text else ()
    program, password = _A_PROGRAM.search("\n".join(flagged)), _A_PASSWORD.search(lower)
    found_signs = (each.re for each in (program, password, _A_VARIABLE.search(text)) if each)
    signs = (*filter(lower.__contains__, _PLACE_WORDS), *found_signs)
    for pattern in [pattern for sign in signs for pattern in _PLACES[sign]]:
        for found in pattern.finditer(text):
            if not (_is_placeholder(found["secret"]) or _SNAKE_CASE.fullmatch(found["secret"])):
                yield found.span("secret")
    for pattern in _PLAIN_PASSWORDS if password else ():
        plain = pattern.finditer(text)
        yield from (each.span("secret") for each in plain if not _is_placeholder(each["secret"]))
    position = 0
    while name := _NAME.search(lower, position):
        value, position = _AFTER_A_NAME.match(text, name.end()), name.end()
        if value is None:
            continue
        position = max(position, value.end() - LONGEST_NAME)  # Or the time would be quadratic.
        if not value["call"] and _is_secret(secret := value["secret"].rstrip(".:"), name[0]):
            is_flag = "--" in text[max(name.start() - 12, 0) : name.start()]
            if not value["space"] or is_flag or _is_distinctive(secret):
                position = value.start("secret") + len(secret)
                yield value.start("secret"), position
    for line in _COOKIES.finditer(lower) if "cookie" in lower or " -b " in lower else ():
        cookies = _COOKIE.finditer(text, *line.span())
        yield from (each.span("secret") for each in cookies if _is_distinctive(each["secret"]))


def key_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each private key, and each key in a provider's format."""
    for found in _PRIVATE_KEY.finditer(text) if "PRIVATE" in text or "Private-" in text else ():
        is_whole = text.startswith("-----END", found.end()) and re.search(r"\d", found["secret"])
        if is_whole or re.search(r"[A-Za-z0-9+/]{16}(?<=\d)|\d[A-Za-z0-9+/]{15}", found["secret"]):
            yield found.span("secret")
    for word in _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_OUTLINE)):
        first, end = word.span()
        if not _DIGIT.search(text, first, end):
            continue
        for start in range(first, end, PIECE_CHARACTERS - OVERLAP_CHARACTERS):
            piece = text[start : min(start + PIECE_CHARACTERS, end)]
            yield from ((start + a, start + b) for a, b in _known_formats(piece))


@functools.lru_cache(REMEMBERED_PIECES)
def _known_formats(piece: str) -> list[tuple[int, int]]:
    """A library's match may take in a name before the key, and the characters around it."""
    if not _DIGIT.search(piece):
        return []
    spans = [each.span() for each in _PREFIXED.finditer(piece) if _is_distinctive(each[0])]
    for detector in _detectors() if any(each.search(piece) for each in _formats()) else ():
        found = (each for pattern in detector.denylist for each in pattern.finditer(piece))
        for match in found if any(detector.analyze_string(piece)) else ():
            if key := re.search(r"\w[\w./+-]{15,}=*(?=\W*$)", match[0]):
                spans.append((match.start() + key.start(), match.start() + key.end()))
    return spans


@functools.cache
def _formats() -> list[re.Pattern[str]]:
    return [pattern for detector in _detectors() for pattern in detector.denylist]


@functools.cache
def _detectors() -> list["RegexBasedDetector"]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    kinds = get_mapping_from_secret_type_to_class().items()
    return [
        kind()
        for name, kind in kinds
        if issubclass(kind, RegexBasedDetector) and name not in _REPLACED_DETECTORS
    ]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_placeholder(value: str) -> bool:
    is_reference = _REFERENCE.match(value) and not (value[0].isalpha() and _is_distinctive(value))
    return bool(is_reference or _AN_EXAMPLE.fullmatch(value))


def _is_random(value: str) -> bool:
    """A name in code is words, and a key is not."""
    words = _WORD.findall(value)
    return len(words) > 3 and sum(map(len, words)) / len(words) < 3


def _is_distinctive(value: str) -> bool:
    """Whether a value would be a credential with no name beside it."""
    is_mixed = re.search(r"\d[A-Za-z].*\d|[A-Za-z]\d+[A-Za-z]", value[:200])
    return len(value) >= MIN_KEY_LENGTH and bool(is_mixed) and _is_random(value)


def _is_secret(value: str, name: str) -> bool:
    """Whether a value under a secret's name is one. A password mixes letters with other signs."""
    if len(value) < SHORTEST_SECRET or _is_placeholder(value) or "://" in value:
        return False
    if value.startswith(("/", "./", "~/")) or not re.search("[A-Za-z]", value):
        return len(value) >= 40 and _is_distinctive(value)
    if _SNAKE_CASE.fullmatch(value):
        return False
    if re.fullmatch(_PASSWORD_NAME, name):
        return _is_random(value) or bool(re.search(r"[\d!@#%^*]", value))
    if _JOINED_WORDS.fullmatch(value):
        return False
    if len(value) < 2 * MIN_KEY_LENGTH:
        return _is_random(value) if name == "token" else _is_distinctive(value)
    return _is_random(value) or len(re.findall(r"\d", value)) > 2
