import json
import re

import pytest

from editact import Editor, InputError
from editact.config.loading import load_settings
from editact.io.redaction import redact
from editact.io.secret_scan import Scrubber, scrub
from editact.records import read_events, read_run
from editact.records.reader import runs_in
from editact.testing import call
from tests.helpers import TOOLS, did


@pytest.mark.parametrize(
    "key", ["sk-proj-" + "aB3" * 9 + "_x-y", "ghp_" + "a" * 36, "AKIA" + "A" * 16]
)
def test_a_well_known_kind_of_key_is_masked(key):
    assert redact(f"KEY={key} next") == "KEY=[redacted] next"


def test_words_that_only_start_like_a_key_are_kept():
    assert "redacted" not in redact("the branch sk-learn-compatible-estimator-api")


SECRET = "Vt5nKe81sQx3Jb7mWc2y"
BODY = "\n".join([f"MIIE{SECRET}{SECRET}"] * 2)
FORMS = [
    *("SMTP_PASS={}", "PGPASSWORD={} psql", "export NPM_TOKEN='{}'", "ENV APP_SECRET {}"),
    *("deploy/.env:3:DB_PWD={}", "     7\tSTRIPE_KEY={}", "spring.datasource.password={}"),
    *('"clientSecret": "{}",', "  client-key-data: {}", "secret_key_base: {}", "_authToken={}"),
    *("- name: DB_PASSWORD\n  value: {}", '<add key="ApiKey" value="{}"/>', "<token>{}</token>"),
    *("define('DB_PASSWORD', '{}');", 'password: str = "{}"', '{{"auth":"{}"}}', "pw_key: {}"),
    *("Server=db;Pwd={};Port=1", "AccountKey={};Suffix=x", "https://a.test/?sig={}&x=1"),
    *("https://a.test/v1?key={}", "https://{}@git.test/a.git", "redis://:{}@cache:6379/0"),
    *("machine a.test\n  login me\n  password {}", "*:5432:*:me:{}", "requirepass {}"),
    *("mysqldump -u me -p{} shop", "sshpass -p {} ssh a", "docker login -u me -p {} a.test"),
    *("curl -s --user 'me:{}' a.test", "redis-cli -h a -a {} ping", "tool --api-key {} go"),
    *("CREATE USER me IDENTIFIED BY '{}';", "ALTER ROLE me WITH PASSWORD '{}';"),
    *("aws configure set aws_secret_access_key {}", "The password is {}.", "X-Api-Key: {}"),
    *("authorization: token {}", "Proxy-Authorization: Basic {}", "PRIVATE-TOKEN: {}"),
    *('psk="{}"', "smbclient -U me%{} //a", "echo {} | docker login --password-stdin"),
    *("get(url, auth=('me', '{}'))", "<key>Password</key><string>{}</string>", "| token | {} |"),
    *("Cookie: theme=dark; id={}; a=b", "a.test\tFALSE\t/\tTRUE\t0\tsid\t{}"),
]


WITH_A_PLAIN_WORD = [
    *("db:\n  password: {}\n  port: 1", 'PASSWORD = "{}"', "connect(user='me', password='{}')"),
    *('{{"dbPassword": "{}"}}', "<password>{}</password>", "Server=a;Password={};", "DB_PWD={}"),
    *("htpasswd -b users me {}", "htpasswd -nbB me {} > users", "openssl passwd -6 {}"),
    *("openssl passwd {}", "openssl rsa -in k.pem -passin pass:{}", "openssl enc -pass pass:{}"),
    *("keytool -list -storepass {}", "rabbitmqctl add_user me {}", "echo {} | sudo -S ls"),
    *("sqlplus me/{}@db", "gh secret set A --body {}", "password: |\n  {}", "vault login {}"),
    *("kubectl create secret generic a --from-literal=password={}", "wget --password {} a.test"),
]


@pytest.mark.parametrize(
    ("form", "secret"),
    [*((form, SECRET) for form in FORMS), *((form, "swordfish") for form in WITH_A_PLAIN_WORD)],
)
def test_a_credential_is_masked_and_nothing_around_it(form, secret):
    assert scrub(form.format(secret)) == form.format("[redacted]")
    if "\t" not in form:
        arguments = json.dumps({"command": form.format(secret)})
        assert json.loads(scrub(arguments)) == {"command": form.format("[redacted]")}


@pytest.mark.parametrize(
    "text",
    [
        f"password: x&{SECRET};!",
        f"DB_PASSWORD=x(?{SECRET}",
        f"postgres://me:a/b@{SECRET}@db/shop",
        f"aws_secret_access_key = /{SECRET}+{SECRET}",
        f"me:$6$salt${SECRET}{SECRET}:19000:0",
        f"push with glpat-{SECRET}",
        f"https://hooks.slack.com/services/T01/B02/{SECRET}",
        f"-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 1\n\n{BODY}\n=abcd\n-----END",
        "1\t-----BEGIN OPENSSH PRIVATE KEY-----\n2\t" + BODY.replace("\n", "\n3\t"),
        json.dumps({"private_key": f"-----BEGIN PRIVATE KEY-----\n{BODY}\n-----END"}),
    ],
)
def test_no_part_of_an_odd_credential_is_left(text):
    assert SECRET not in scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        *("mysql -u root -p shop", "mkdir -p build2024", "docker run -p 8080:80 web"),
        *("curl -u $USER:$PASSWORD a.test", "3 passed in 0.12s", "author: someone2024"),
        *("http://localhost:8000/users/me@a.test", "key = hashlib.sha256", "PWD=/home/me/app2"),
        *("primary_key=True", "the token budget2024 is spent", "--password-stdin"),
        *("password: string", "password = given", "f(password=given)", "password: self.value"),
        *('"password": "Enter your password"', "password=None", "password_label: Secret"),
    ],
)
def test_what_only_looks_like_a_credential_is_kept(text):
    assert scrub(text) == text


def test_a_credential_is_masked_under_its_field_and_wherever_it_comes_again():
    said = [{"arguments": {"password": "hunter2!"}}, f"TOKEN={SECRET}", f"I will use {SECRET}"]
    assert Scrubber().scrubbed(said) == [
        {"arguments": {"password": "[redacted]"}},
        "TOKEN=[redacted]",
        "I will use [redacted]",
    ]


def test_a_log_masks_credentials_and_the_users_own_patterns(tmp_path):
    mask = [r"\b(?:\d[ -]?){13,16}\b", "Quill", r"\d{4}"]
    editor = Editor(judge={"kind": "rules"}, log=tmp_path, mask=mask)
    history = [{"role": "user", "content": "Quill, card 4111 1111 1111 1111"}]
    history += did(("cat .pgpass", f"db:5432:shop:me:{SECRET}"))
    turn = call("execute_bash", {"command": f"login {SECRET}", "card": 4111111111111111})
    assert editor.review(history, turn, TOOLS, conversation_id="t-2024").proposal == turn
    stored = "".join(file.read_text() for file in tmp_path.glob("*/*"))
    assert not re.search(f"Quill|4111.?1111|{SECRET}", stored)
    (run,) = runs_in(tmp_path)
    (made,) = list(read_events(run))[-1].decision.message["tool_calls"]
    assert json.loads(made["function"]["arguments"])["card"] == "[redacted]"
    assert read_run(run).conversation_id == "t-2024"


@pytest.mark.parametrize("pattern", ["(", "a*"])
def test_a_mask_that_cannot_work_is_refused(pattern):
    with pytest.raises(InputError, match="mask"):
        load_settings(mask=pattern)
