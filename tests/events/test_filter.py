import itertools
import json
from datetime import timedelta

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ghtide import Settings, UsageError
from ghtide.events.filter import Filter, name_conditions, type_conditions
from ghtide.sources.prefilter import narrow, needles
from tests.support.events import HOUR_0, decoded, event, line, lines, push

TYPES = ["PushEvent", "IssuesEvent", "NewEvent"]
REPOS = ["Acme/App", "acme/lib", "acme-2/app", "other/x", None]
ACTORS = ["Dev-1", "dev-2", "ci[bot]", None]
MESSAGES = ["Fix DLT bug", "fix", "a DLT"]
RECORDS = [
    (
        push(n, message, repo=repo, actor=actor)
        if type == "PushEvent"
        else event(n, type, repo, actor)
    )
    for n, (type, repo, actor, message) in enumerate(
        itertools.product(TYPES, REPOS, ACTORS, MESSAGES)
    )
]
EVENTS = [decoded(record) for record in RECORDS]


def some(*values):
    return st.just(frozenset()) | st.frozensets(st.sampled_from(values), max_size=2)


ENTRIES, LOGINS = (
    ("acme", "acme/app", "acme/lib", "acme-2", "other/x"),
    ("dev-1", "dev-2", "ci[bot]"),
)
TIMES = st.none() | st.sampled_from([HOUR_0 + timedelta(seconds=n) for n in (20, 100)])
CHOICES = {
    "types": some(*TYPES),
    "repos": some(*ENTRIES),
    "actors": some(*LOGINS),
    "keywords": some("DLT", " DLT ", "Fix", "ix"),
    "exclude_types": some(*TYPES),
    "exclude_repos": some(*ENTRIES),
    "exclude_actors": some(*LOGINS),
    "exclude_bots": st.booleans(),
    "start": TIMES,
    "end": TIMES,
}
FILTERS = st.fixed_dictionaries({}, optional=CHOICES).map(lambda chosen: Filter(**chosen))
FOLLOWING = st.fixed_dictionaries({}, optional=CHOICES | {"repo_ids": some(EVENTS[0].repo_id)}).map(
    lambda chosen: Filter(**chosen)
)


def kept(wanted):
    return {one.id for one in EVENTS if wanted.matches(one)}


def matches(record, **choices):
    return Settings(**choices).filter().matches(decoded(record))


@pytest.mark.parametrize(
    "entry",
    ["acme/app", "ACME/App", "acme", "Acme/*", "https://github.com/acme/app", "github.com/acme/", "https://github.com/acme/app/issues/3?x=1",
     "git@github.com:acme/app.git", "https://github.com/orgs/acme/repositories", "other/x, acme/app", "*"],
)  # fmt: skip
def test_a_repository_can_be_written_in_many_ways(entry):
    assert matches(event(1, repo="Acme/App"), repos=[entry])
    assert matches(event(1, repo="acme-2/app"), repos=[entry]) == (entry == "*")


def test_values_of_one_kind_are_ored_and_kinds_are_anded():
    choices = {"types": ["pr", "star"], "actors": ["DEV-1", "dev-2"]}
    assert matches(event(1, "WatchEvent", actor="dev-2"), **choices)
    assert not matches(event(1, "WatchEvent", actor="dev-3"), **choices)
    assert not matches(event(1, "ForkEvent", actor="dev-2"), **choices)


def test_keywords_mind_case_and_spaces_and_keep_only_pushes():
    assert matches(push(1, "x", "the DLT fix"), keywords=[" DLT ", "nothing"])
    assert not matches(push(1, "the dlt fix", "DLTs"), keywords=[" DLT "])
    assert not matches(event(1, "IssuesEvent", title="the DLT fix"), keywords=[" DLT "])


def test_exclusions_beat_inclusions():
    assert not matches(event(1, repo="acme/app"), repos=["acme"], exclude_repos=["acme/app"])
    assert not matches(event(1, actor="ci[bot]"), exclude_bots=True)
    assert matches(event(1, actor="abbot"), exclude_bots=True)


def test_a_type_that_ghtide_does_not_know_has_to_be_marked():
    assert matches(event(1, "TeleportEvent"), types=["=TeleportEvent"])
    with pytest.raises(UsageError, match="did you mean 'PushEvent'"):
        Settings(types=["PushEvnt"]).filter()


@pytest.mark.parametrize("field", ["types", "repos", "actors", "exclude_repos"])
@pytest.mark.parametrize("value", ["a' OR '1", "a\\", "a\n"])
def test_no_filter_can_hold_text_that_sql_would_read(field, value):
    with pytest.raises(UsageError):
        Filter(**{field: frozenset({value})})


@settings(max_examples=600)
@given(FILTERS, FILTERS)
def test_a_filter_includes_another_only_if_it_keeps_all_that_one_does(wide, other):
    assert wide.includes(wide)
    assert Filter().includes(other)
    if wide.includes(other):
        assert kept(other) <= kept(wide)


def test_inclusion_is_proved_for_the_usual_narrowings():
    assert Filter(repos=frozenset({"acme"})).includes(Filter(repos=frozenset({"acme/app"})))
    assert Filter(types=frozenset({"PushEvent"})).includes(Filter(keywords=frozenset({"Fix"})))
    assert Filter(keywords=frozenset({"DLT"})).includes(Filter(keywords=frozenset({" DLT "})))


def escaped(text, letter):
    """The same JSON with one character written as an escape."""
    header, payload = text.split(b'"payload"')
    names = [json.dumps(name).encode() for name in (*TYPES, *REPOS, *ACTORS) if name]
    for name in names:
        header = header.replace(name, name.replace(letter, b"\\u%04X" % letter[0]))
    return header + b'"payload"' + payload


@given(FOLLOWING, st.sampled_from([b"#", b"a", b"A", b"-", b"2", b"/", b"v"]))
def test_the_prefilter_only_lets_more_through(wanted, letter):
    block = b"".join(escaped(line(record), letter) + b"\n" for record in RECORDS)
    passed, passed_over = narrow(block, needles(wanted))
    through = [json.loads(one)["id"] for one in passed.splitlines()]
    assert kept(wanted) <= set(through)
    assert len(through) + passed_over == len(RECORDS)


TEXTS = st.text('aB /"\\\n<é\x7f', min_size=1, max_size=6)


@given(TEXTS, TEXTS, st.booleans(), st.sampled_from([*"#aB <é/"]), st.booleans())
def test_the_prefilter_finds_a_keyword_however_json_spells_it(
    keyword, around, ascii, letter, upper
):
    def spelled(character):
        escape = "\\u" + format(ord(character), "04X" if upper else "04x")
        plain = json.dumps(character, ensure_ascii=ascii)[1:-1].replace("/", "\\/")
        return escape if character == letter else plain

    message = "".join(map(spelled, around + keyword + around))
    block = line(push(1, "MARK")).replace(b"MARK", message.encode()) + b"\n"
    assert narrow(block, needles(Filter(keywords=frozenset({keyword})))) == (block, 0)


def test_keywords_rule_lines_out_unless_the_api_may_yet_supply_them():
    block, wanted = lines([push(1, "Fix DLT"), push(2, "other"), event(3)]), frozenset({"DLT"})
    assert narrow(block, needles(Filter(keywords=wanted)))[1] == 2
    assert narrow(block, needles(Filter(keywords=wanted, enriching=True)))[1] == 0


def test_the_prefilter_does_rule_lines_out():
    block = b"".join(line(record) + b"\n" for record in RECORDS)
    assert narrow(block, needles(Filter(repos=frozenset({"other"}))))[1] == len(RECORDS) * 4 // 5


@given(FOLLOWING)
def test_pushed_down_sql_gives_exactly_the_admitted_events(wanted):
    names = ("id", "type", "repo", "repo_id", "actor")
    table = pa.table({name: [getattr(one, name) for one in EVENTS] for name in names})
    conditions = type_conditions(wanted) + name_conditions(
        wanted, repo="repo", repo_id="repo_id", actor="actor"
    )
    found = duckdb.from_arrow(table).filter(" AND ".join(conditions) or "true").fetchall()
    admitted = {
        one.id for one in EVENTS if wanted.admits(one.type, one.repo, one.actor, one.repo_id)
    }
    assert {row[0] for row in found} == admitted >= kept(wanted)
