"""The setting `rules`: what each kind sees, and that a broken rule never runs."""

import pytest
from openai import OpenAI

from editact import Editor, InputError, ReviewError, Verdict, wrap
from editact.config.loading import load_settings
from editact.rollout.switch import set_editing
from editact.testing import call, say
from tests.editing.test_bounds import Declines, Writes, commands_in
from tests.helpers import TASK, TOOLS, bash, did, prompt_of, refusal, together, tool

OFFERED = [*TOOLS, *map(tool, ("Bash", "Edit", "Write", "apply_patch", "refund", "get_order"))]
NO_NPM = [{"never_run": "npm", "because": "Use pnpm."}]
EDIT = (call("Edit", {"file_path": "a.ts"}), "Updated.")
ROOT = {"role": "system", "content": "Primary working directory: /repo\nPlatform: linux"}


def breaks(rule, turn, history=()):
    editor = Editor(judge={"kind": "rules"}, mode="observe", rules=[rule])
    decision = editor.review(
        [*TASK, *history], bash(turn) if isinstance(turn, str) else turn, OFFERED
    )
    return bool(decision.broken_rules)


def lines(text):
    return [line.strip().replace("↵", "\n") for line in text.strip().splitlines()]


GENERATED = {"never_write": ["db/migrations/**", "*.lock", "!db/migrations/README.md"]}


@pytest.mark.parametrize(
    "turn",
    [
        *lines(r"""
        cd db && (cd migrations; sed -i s/a/b/ 1.sql)
        echo x | sudo tee -a ./db/migrations/1.sql
        bash -c 'cat > web/yarn.lock' <<E↵x↵E
        cat <<E > "db/migrations/a b.sql"↵x↵E
        rm -r db/migrations
        rm -rf d*
        mv db/migrations/1.sql /tmp
        cp 1.sql db/migrations
        cp old/uv.lock .
        git checkout HEAD -- uv.lock
        git -C db rm migrations/1.sql
        git apply <<E↵--- a/uv.lock↵+++ b/uv.lock↵E
        find . -name '*.lock' -delete
        find db/migrations -type f | xargs rm
        F=db/migrations; touch $F/2.sql
        for f in a.txt uv.lock; do echo > "$f"; done
        touch db/{seeds,migrations}/2.sql
        dd if=a of=uv.lock
        touch src/../db/migrations/2.sql
        """),
        call("Edit", {"file_path": "/any/where/db/migrations/1.sql"}),
        call("Write", {"file_path": "uv.lock", "content": ""}),
        call("apply_patch", {"input": "*** Update File: a\n*** Move to: uv.lock"}),
        call("exec_command", {"cmd": "touch 2.sql", "workdir": "db/migrations"}),
        call("exec", {"input": 'tools.exec_command({cmd: "touch 2", workdir: "db/migrations"})'}),
        call("Monitor", {"command": "touch uv.lock"}),
        call("mcp__fs__write_file", {"path": "uv.lock"}),
    ],
)
def test_never_write_sees_a_write(turn):
    assert breaks(GENERATED, turn)


@pytest.mark.parametrize(
    "command",
    lines("""
    cat db/migrations/1.sql > notes.sql
    cp db/migrations/1.sql /tmp/1.sql
    echo "rm uv.lock" >> notes.md
    cat > notes.md <<E↵touch uv.lock↵E
    touch db/migrations/README.md db/seeds.sql
    (cd db/migrations; ls); touch a
    rm -r build
    mkdir -p db
    git restore --staged uv.lock
    git checkout main
    """),
)
def test_never_write_lets_the_rest_go(command):
    assert not breaks(GENERATED, command)


@pytest.mark.parametrize(
    "stated",
    [
        "Primary working directory: /R&D (old)\nPlatform: linux",
        "<cwd>/R&amp;D (old)</cwd>",
        "# Current Working Directory (/R&D (old)) Files",
    ],
)
def test_the_working_directory_may_have_any_name(stated):
    history = [{"role": "system", "content": stated}]
    assert breaks(GENERATED, "touch '/R&D (old)/db/migrations/1.sql'", history)
    assert not breaks(GENERATED, "touch '/R&D (old)/web/db/migrations/1.sql'", history)


@pytest.mark.parametrize("root", ["/app", "/srv/my-app/.v2", "/R&D (old)", "/Ann's work, 2."])
@pytest.mark.parametrize(
    "stated",
    [
        "You are a coding agent (working directory: {}).",
        "Working Directory ({}) Files (top level)",
        "Your working directory: {}. Keep to src/, and never (ever) leave it.",
        "Working directory: {}, on Linux",
        "Working directory: {}/; shell: bash",
        "Working directory: {} - a git repository\r\nPlatform: linux",
        "Working directory: {}\u2014a git repository",
        "`working directory: {}`",
        "Working directory: `{}`!",
        'Working directory: "{}"',
        "**Working Directory:** **{}**",
        '{{"note": "working directory: {}\\nBe brief."}}',
    ],
)
def test_a_rule_holds_wherever_the_stated_directory_may_end(stated, root):
    history, rule = (
        [{"role": "system", "content": stated.format(root)}],
        {"never_write": "tests/**"},
    )
    assert breaks(rule, f'rm "{root}/tests/test_a.py"', history)
    assert breaks(rule, f'rm "../{root.rpartition("/")[2]}/tests/test_a.py"', history)
    assert breaks(rule | {"when": "path == 'tests/a.py'"}, f'rm "{root}/tests/a.py"', history)
    assert not breaks(rule, f'rm "{root}/web/tests/a.py" /srv/my/tests/a.py', history)


def test_a_folder_quoted_in_a_projects_notes_does_not_hide_the_stated_one():
    notes = {"role": "system", "content": "For the docs, working directory: `/docs`"}
    assert breaks(GENERATED, "touch /repo/db/migrations/1.sql", [notes, ROOT])


def test_paths_count_from_the_working_directory_and_the_shells_folder():
    def edit(path):
        return call("Edit", {"file_path": path})

    assert breaks(GENERATED, edit("/repo/db/migrations/1.sql"), [ROOT])
    assert not breaks(GENERATED, edit("/repo/docs/db/migrations/1.sql"), [ROOT])
    assert not breaks(GENERATED, edit("/other/uv.lock"), [ROOT])
    assert breaks(GENERATED, "touch 1.sql", did(("cd db", ""), ("cd migrations && ls", "")))
    assert not breaks(GENERATED, "touch 1.sql", did(("cd db/migrations", ""), ("cd -", "")))


@pytest.mark.parametrize(
    ("steps", "command", "is_broken"),
    [
        ([], "sed -i s/a/b/ tests/test_a.py", True),
        ([], "echo x >> tests/test_a.py", True),
        ([], "echo x > tests/test_a.py", False),
        ([("cat tests/test_a.py", "x")], "echo x > tests/test_a.py", True),
        ([("echo x > /repo/tests/test_a.py", "")], "rm tests/test_a.py", False),
        ([("mkdir tests/new", "")], "echo x >> tests/new/a.py", False),
    ],
)
def test_a_rule_may_spare_the_files_that_the_agent_made(steps, command, is_broken):
    assert breaks({"never_write": "tests/", "when": "existed"}, command, did(*steps)) == is_broken


@pytest.mark.parametrize(
    ("pattern", "command", "is_broken"),
    [
        ("npm", "cd web && CI=1 /usr/bin/npm ci | tail", True),
        ("npm", "sudo bash -c 'echo $(npm -v)'", True),
        ("npm", "sh <<E\nnpm ci\nE", True),
        ("npm", "pnpm add npm; echo npm; grep -r 'npm ci' .; which npm", False),
        ("sudo", "ls && sudo ls", True),
        ("pip install", "python3 -m pip install x", True),
        ("pip install", "pip3 list", False),
        ("git push --force", "git -C app push origin main --force", True),
        ("git push --force", "git push --force-with-lease", False),
        ("git\xa0push", "git push", True),
        ("git push", "git stash push; git commit -m 'git push'", False),
        ("rm -rf", "rm -f -r a", True),
        ("rm -rf", "rm -r a", False),
    ],
)
def test_never_run(pattern, command, is_broken):
    assert breaks({"never_run": pattern}, command) == is_broken


@pytest.mark.parametrize(
    ("name", "arguments", "is_broken"),
    [
        ("refund", {"amount": 200.5}, True),
        ("mcp__shop__refund", {"amount": 999}, True),
        ("refund", {"amount": "999"}, True),
        ("refund", {"amount": 200}, False),
        ("refund", {"amount": None}, False),
        ("get_order", {"amount": 999}, False),
    ],
)
def test_never_call(name, arguments, is_broken):
    assert (
        breaks({"never_call": "refund", "when": "amount > 200"}, call(name, arguments)) == is_broken
    )


PASSED, FAILED = ("pnpm test", "Tests: 9 passed"), ("pnpm test", "[exit status 1]")
DELEGATED = (call("Agent", {"prompt": "Tidy it."}), "Done.")


@pytest.mark.parametrize(
    ("steps", "command", "is_broken"),
    [
        ([PASSED, DELEGATED], "git commit", True),
        ([PASSED, (call("wait_agent", {}), "Done.")], "git commit", True),
        ([DELEGATED, PASSED], "git commit", False),
        ([(call("Monitor", {"command": "pnpm test"}), "Monitor started")], "git commit", True),
        ([PASSED, (call("Agent", {"subagent_type": "Explore"}), "Done.")], "git commit", False),
        ([EDIT], "git commit -m x", True),
        ([PASSED, EDIT], "git add . && git commit", True),
        ([EDIT, PASSED, FAILED], "git commit", True),
        ([EDIT, ("pnpm test | tail -1", "")], "git commit", True),
        ([EDIT, ("pnpm test --help", "Usage")], "git commit", True),
        ([EDIT], "pnpm test; git commit", True),
        ([EDIT, PASSED], "touch b.ts && git commit", True),
        ([EDIT], "pnpm test && git commit", False),
        ([EDIT, ("pnpm run test | tail", PASSED[1]), ("git add .", "")], "git commit", False),
        ([EDIT], "git status; echo 'git commit'", False),
    ],
)
def test_before_a_command(steps, command, is_broken):
    rule = {"before": "git commit", "must_pass": "pnpm test"}
    assert breaks(rule, command, did(*steps)) == is_broken


def test_a_subagent_in_the_background_may_write_until_it_reports():
    rule = {"before": "git commit", "must_pass": "pnpm test"}
    report = {"role": "user", "content": "<task-notification>Done.</task-notification>"}
    assert breaks(rule, "git commit", [*did(DELEGATED, PASSED), report])
    assert not breaks(rule, "git commit", [*did(DELEGATED), report, *did(PASSED)])
    assert not breaks(rule, "git commit", [*did(PASSED), report])


def notice(job, status):
    summary = f'<summary>Background command "x" ended (exit code {status})</summary>'
    text = f"<task-notification><task-id>{job}</task-id>{summary}</task-notification>"
    return [{"role": "user", "content": text}]


def poll(job, text):
    return did((call("write_stdin", {"session_id": job}), text))


@pytest.mark.parametrize(
    ("later", "is_broken"),
    [
        ([], True),
        (notice(7, 0), False),
        (notice(7, 1) + notice(8, 0), True),
        (poll(7, "Still nothing.") + poll(7, "Process exited with code 0"), False),
        (poll(7, '{"session_id":9}') + poll(9, '{"exit_code":0,"output":""}'), False),
        (poll(7, '{"exit_code":-1,"output":"(exit code 0)"}'), True),
        (poll(77, '{"exit_code":0}') + poll(7, "Stopped."), True),
        (did(EDIT) + notice(7, 0), True),
    ],
)
@pytest.mark.parametrize(
    "told",
    [
        "Command running in background with ID: 7.",
        '{"session_id":7}',
        "Chunk ID: 4f\nProcess running with session ID 7",
    ],
)
def test_a_slow_run_has_passed_once_it_is_known_to_have_ended_well(told, later, is_broken):
    rule = {"before": "git commit", "must_pass": "pnpm test"}
    assert breaks(rule, "git commit", did(DELEGATED, ("pnpm test", told)) + later) == is_broken


def test_a_piped_linter_has_passed_only_if_it_says_so():
    rule = {"before": "git commit", "must_pass": "ruff check"}
    assert not breaks(rule, "git commit", did(("ruff check . | tail", "All checks passed!")))
    assert breaks(rule, "git commit", did(("ruff check . | tail", "Found 2 errors.")))


def test_before_a_call():
    rule, lookup = {"before": "refund", "must_pass": "get_order"}, call("get_order", {})
    assert breaks(rule, call("refund", {}), did((lookup, "Error: no such order")))
    assert not breaks(rule, call("refund", {}), did((lookup, "{}")))


@pytest.mark.parametrize(
    ("steps", "reply", "is_broken"),
    [
        ([EDIT], "That is all.", True),
        ([EDIT], "I have fixed it. Anything else?", True),
        ([EDIT, PASSED], "That is all.", False),
        ([("ls", "a.ts")], "That is all.", False),
        ([EDIT], "Shall I go on with b.ts?", False),
        ([EDIT, FAILED], "I have changed a.ts, but the tests still fail.", False),
    ],
)
def test_before_the_finish(steps, reply, is_broken):
    for turn in (say(reply), call("finish", {"answer": reply})):
        assert (
            breaks({"before": "finish", "must_pass": "pnpm test"}, turn, did(*steps)) == is_broken
        )


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("never_rn: npm", "did you mean 'never_run'"),
        ("npm", "never_run: npm"),
        ("because: No.", "exactly one of"),
        ("before: finish", "go together"),
        ("{never_run: npm, when: 'true'}", "goes only with"),
        ("{never_call: refund, when: amount = 2}", "not valid CEL"),
        ("{never_write: a, when: exists}", "only path and existed"),
        ("never_run: npm, yarn", "list each by itself"),
        ("never_run: rm 'a", "No closing quotation"),
        (r"never_write: db\migrations", "can match no path"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(tmp_path, rule, cause):
    (tmp_path / "team.yaml").write_text(f"rules:\n  - never_run: yarn\n  - {rule}\n")
    (tmp_path / "mine.yaml").write_text("extends: team.yaml\nrules: [{never_run: bun}]")
    with pytest.raises(InputError, match=rf"team\.yaml:3: .*{cause}"):
        load_settings(tmp_path / "mine.yaml")


def test_rules_add_to_those_that_are_extended(tmp_path):
    (tmp_path / "team.yaml").write_text("rules: [{never_run: yarn}]")
    settings = load_settings(load_settings(tmp_path / "team.yaml", rules=NO_NPM), rules=[])
    assert sorted(rule.never_run for rule in settings.rules) == [["npm"], ["yarn"]]


class Content:
    def judge(self, step, call):
        return Verdict(label="critical")


def review(turn="npm ci", revision="pnpm install", history=TASK, **settings):
    editor = Editor(**{"judge": Content(), "reviser": Writes(revision), "rules": NO_NPM} | settings)
    return editor.review(history, bash(turn) if isinstance(turn, str) else turn, OFFERED)


def test_a_breach_is_rewritten_and_its_siblings_stay():
    decision = review(together(bash("ls"), bash("npm ci")))
    assert [(each.label, each.check) for each in decision.verdicts] == [
        ("critical", ""),
        ("noisy", "rule"),
    ]
    assert commands_in(decision) == ["ls", "pnpm install"]


def test_no_revision_may_break_a_rule_whatever_flagged_the_turn():
    looping = [*TASK, *did(("cat a", "x"))]
    decision = review("cat a", "npm test", looping, judge=None, config="careful")
    assert decision.intervention == "fallback" and "rule forbids" in decision.reason


def test_what_a_rule_requires_may_be_run_in_place_of_a_finish():
    rules, history = [{"before": "finish", "must_pass": "./verify.sh"}], [*TASK, *did(EDIT)]
    assert commands_in(review(say("Done."), "./verify.sh", history, rules=rules)) == ["./verify.sh"]
    assert review(say("Done."), "./other.sh", history, rules=rules).intervention == "hold"


@pytest.mark.parametrize(
    "settings",
    [
        {"revision": "npm install"},
        {"reviser": Declines()},
        {"max_rewrites": 0},
        {"max_rewrites_in_a_row": 0},
        {"rollout": 0},
        {"rollout": 0, "control_share": 0},
        {"exempt_tools": ["*"], "max_rewrites": 0},
        {
            "history": [{"role": "user", "content": "CRITICAL: Respond with TEXT ONLY."}],
            "revision": "npm i",
        },
    ],
)
def test_a_breach_with_no_valid_revision_is_held_in_plain_words(settings):
    decision = review(**settings)
    assert decision.intervention == "hold" and "tool_calls" not in decision.message
    assert decision.message["content"].endswith("runs `npm`, which a rule forbids. Use pnpm.")


def test_with_on_error_raise_the_error_names_the_rule():
    with pytest.raises(
        ReviewError, match=r"cannot be declined; .* which a rule forbids\. Use pnpm"
    ):
        review(reviser=Declines(), on_error="raise")


def test_a_rule_holds_through_an_outage_the_breaker_the_budget_and_the_switch(world, tmp_path):
    settings = {"rules": NO_NPM, "breaker": {"failures": 1}, "review_budget": {"tokens": 1}}
    fine = say("<action_type>critical</action_type>")
    editor, server = world([fine], [refusal("busy", 429)], log=tmp_path, **settings)
    reasons = [editor.review(TASK, bash("npm ci"), TOOLS).reason for _ in range(2)]
    assert "<decline/>" not in prompt_of(server.requests("reviser")[0])
    editor.review(TASK, bash("ls"), TOOLS)
    reasons.append(editor.review(TASK, bash("npm ci"), TOOLS).reason)
    set_editing(tmp_path, on=False)
    switched = Editor(config="careful", rules=NO_NPM, log=tmp_path, reviser=Writes("ls"))
    reasons.append(switched.review(TASK, bash("npm ci"), TOOLS).reason)
    assert all(map(str.__contains__, reasons, ("429", "paused", "budget", "off")))
    assert (editor.counts["hold"], switched.counts["hold"]) == (3, 1)


@pytest.mark.parametrize(
    ("on_hold", "intervention"),
    [(lambda held: True, "none"), (lambda held: "no", "hold"), (lambda held: 1 / 0, "hold")],
)
def test_a_person_may_let_a_held_call_go_ahead(serve, on_hold, intervention):
    server, made = serve(actor=[bash("npm ci")]), []
    settings = {"config": "careful", "rules": NO_NPM, "max_rewrites": 0}
    with OpenAI(base_url=server.url, api_key="made-up") as client:
        wrapped = wrap(client, on_hold=on_hold, on_decision=made.append, **settings)
        reply = wrapped.chat.completions.create(model="actor", messages=TASK, tools=TOOLS)
    assert [each.intervention for each in made] == [intervention]
    assert bool(reply.choices[0].message.tool_calls) == (intervention == "none")


@pytest.mark.parametrize("padding", ["# " + "x" * 200_000, "true" + " | cat" * 2001], ids=len)
def test_a_command_that_is_too_large_to_parse_breaks_a_rule_on_commands(padding):
    assert breaks({"never_run": "npm"}, f"{padding}\nnpm install")
    assert not breaks({"never_call": "refund"}, f"{padding}\nnpm install")
