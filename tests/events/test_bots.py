import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghtide import Settings, UsageError
from ghtide.events.bots import Bots
from ghtide.events.filter import Filter
from tests.support.cli import column, run
from tests.support.events import event, write_hour

BOTS = [
    "renovate[bot]",
    "Copilot",
    "k8s-ci-robot",
    "acme-bot",
    "acme_bot2",
    "bot-acme",
    "swift-ci",
    "bors",
    "codecov-io",
]
PEOPLE = [
    "abbot",
    "talbot",
    "botond",
    "robotics-fan",
    "marci",
    "tom-jenkins",
    "copilots",
    "ghost",
    "ann",
    None,
]
LOGINS = st.sampled_from(BOTS + PEOPLE)
LISTS = st.dictionaries(
    st.sampled_from(["ann", "abbot", "acme-bot", "renovate[bot]", "bors"]), st.booleans()
)
RULES = st.builds(
    lambda said, version: Bots(
        frozenset(one for one in said if said[one]),
        frozenset(one for one in said if not said[one]),
        version,
    ),
    LISTS,
    st.sampled_from([1, 2]),
)


def test_names_tell_bots_from_people():
    assert [login for login in BOTS + PEOPLE if Bots().includes(login)] == BOTS


def test_githubs_type_counts_and_the_users_lists_count_more():
    rule = Settings(bots=["@Ann"], not_bots="Mr-Robot, helper").bot_rule()
    assert [rule.includes(login) for login in ("ANN", "mr-robot", "other")] == [True, False, False]
    assert [rule.includes(login, typed=True) for login in ("helper", "other")] == [False, True]


def test_a_login_on_both_lists_is_refused():
    with pytest.raises(UsageError, match="'ann' is given as both"):
        Settings(bots=["ann"], not_bots=["Ann"]).bot_rule()


@given(RULES, LOGINS, st.none() | st.booleans())
def test_sql_judges_as_python_does(rule, login, typed):
    query = f"SELECT {rule.condition('login', 'typed')} FROM (SELECT ?::VARCHAR AS login, ?::BOOLEAN AS typed)"
    assert duckdb.execute(query, [login, typed]).fetchall() == [(rule.includes(login, typed),)]


@given(RULES, RULES)
def test_a_recorded_rule_is_enough_only_if_it_left_out_nobody_who_is_wanted(recorded, wanted):
    recorded, wanted = (Filter(exclude_bots=True, bots=rule) for rule in (recorded, wanted))
    assert Filter.from_json(recorded.to_json()) == recorded
    assert recorded.includes(recorded)
    if recorded.includes(wanted):
        for login in BOTS + PEOPLE:
            assert recorded.admits("PushEvent", "a/b", login, 1) >= wanted.admits(
                "PushEvent", "a/b", login, 1
            )


def test_a_filter_recorded_without_its_rule_knew_only_the_suffix():
    recorded = Filter.from_json('{"exclude_bots":true}')
    assert recorded.includes(Settings(exclude_bots=True).filter())
    assert recorded.includes(Settings(exclude_bots=True, not_bots=["bors"]).filter())
    assert not recorded.includes(Settings(exclude_bots=True, not_bots=["renovate[bot]"]).filter())


def test_an_hour_is_read_again_for_someone_who_turns_out_to_be_a_person():
    write_hour([event(n, actor=login) for n, login in enumerate(["abbot", "Copilot", "mr-robot"])])
    run(exclude_bots=True)
    assert column("SELECT actor FROM events") == ["abbot"]
    assert run(exclude_bots=True, bots=["abbot"]).total("seen") == 0
    run(exclude_bots=True, not_bots=["mr-robot"])
    assert column("SELECT actor FROM events ORDER BY 1") == ["abbot", "mr-robot"]
