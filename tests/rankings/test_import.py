import gzip
import json
import os
import re
from pathlib import Path

import pytest

import ghtide
from devtools.emulators import ROOT
from ghtide.rankings.importing import import_file
from tests.rankings.lakes import (
    SETTINGS,
    account,
    board,
    imported,
    pull,
    repo,
    repo_object,
    timeline,
)
from tests.support.cli import cli, rows
from tests.support.cloud import load
from tests.support.events import HOUR_0

API = [
    {
        "id": 1,
        "full_name": "Ada/app",
        "owner": {"login": "Ada"},
        "language": "Go",
        "stargazers_count": 1200,
        "fork": False,
    },
    {
        "id": 2,
        "full_name": "bob/app",
        "owner": {"login": "bob"},
        "language": None,
        "stargazers_count": 0,
        "fork": True,
    },
]
SAME = {
    "plain.csv": "id,owner,name,language,stars,fork\n1,Ada,app,Go,1200,false\n2,bob,app,,0,true\n",
    "excel.csv": '\ufeffsep=;\r\nRepos\r\n\r\nID;Full Name;Language;Stars;Is Fork\r\n1.0; Ada/app ;Go;"1 200";NO\r\n;;;;\r\n2;bob/app;NULL;0;Yes',
    "joined.tsv": "id\turl\tlanguage\twatchers\tfork\n1\thttps://github.com/Ada/app\tGo\t1,200\t0\nid\turl\tlanguage\twatchers\tfork\n2\tgit@github.com:bob/app.git\t\t0\t1\n",
    "notes.csv": 'id,repo,about,language,stars,fork\n1,Ada/app,"two\n""lines""",Go,1200,f\n2,bob/app,5" disk,,0,t\n',
    "array.json": json.dumps(API),
    "pretty.json": json.dumps(API, indent=2),
    "search.json": json.dumps({"total_count": 2, "items": API}, indent=2),
    "lines.json.gz": "\n".join(map(json.dumps, API)),
    "bigquery.json": '{"id":"1","name":"app","owner":"Ada","language":"Go","stars":"1200","fork":"false"}\n\n{"id":2,"name":"app","owner":"bob","stars":0,"fork":true}\n',
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_they_are_really_saved_give_the_same_facts(name):
    content = SAME[name].encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert import_file(name, SETTINGS).bad_lines == []
    assert rows("SELECT repo_id, repo, actor, language, stars, is_fork FROM repos_files") == [
        (1, "Ada/app", "Ada", "Go", 1200, False),
        (2, "bob/app", "bob", "", 0, True),
    ]


def test_bad_rows_are_reported_by_line_and_the_rest_goes_in():
    lines = [
        "repo,language,stars,seen_at",
        "ada/a,Go,1,2020-01-01 10:00:00 UTC",
        "ada/b,Go,many,",
        'ada/c,"Go,1,',
        "ada/d,Go,2,",
        "ada/e,Go",
        "lonely,Go,1,",
        "ada/f,Go,-1,",
        "ada/g,Go,1.000,",
        "ada/h,Go,1,2999-01-01",
        "<b>/i,Go,1,",
        "ada/j,G\xf6,1,",
        "ada/k,Go,4,",
    ]
    Path("repos.csv").write_bytes("\n".join(lines).encode("latin-1"))
    said = cli("import", "repos.csv").err.splitlines()
    reasons = [
        "whole number",
        "quotes",
        "2 cells",
        "no owner",
        "whole number",
        "ambiguous",
        "future",
        "not a repository",
        "UTF-8",
    ]
    for message, line, reason in zip(
        said[:-1], [3, 4, 6, 7, 8, 9, 10, 11, 12], reasons, strict=True
    ):
        assert f"repos.csv, line {line}:" in message
        assert reason in message
    assert "stored 3 rows" in said[-1]
    assert board() == [("ada", 7)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('{"login": "a"}\n{"login": "b\n{"id": 3}\n7\n{"login": "c"}\n', [2, 3, 4]),
        ('{"login": "b\n{"login": "a"}\n{"login": "c"}\n', [1]),
        (
            '[\n  {\n    "login": "a"\n  },\n  {\n    "login": oops\n  },\n  {\n    "login": "c"\n  }\n]',
            [5],
        ),
    ],
)
def test_broken_json_costs_only_its_own_rows(text, lines):
    Path("users.json").write_text(text)
    assert [line for line, _ in import_file("users.json", SETTINGS).bad_lines] == lines
    assert rows("SELECT actor FROM users_files") == [("a",), ("c",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "no header"),
        (b"a,b\n1,2\n", "no header that names login"),
        ("login\nada".encode("utf-16"), "not UTF-8"),
        (b'[{"a": 1}]', "neither users nor"),
        (b"[\n" + b' {"login": "a",},\n' * 1001, "broken in over 1,000 places"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_such_table_is_refused_and_makes_no_lake(content, message):
    if content is not None:
        Path("file").write_bytes(content)
    with pytest.raises(ghtide.UsageError, match=message):
        import_file("file", SETTINGS)
    assert not Path("ghtide-data").exists()


def test_the_bigquery_examples_make_files_that_import(project):
    acme = account("acme", 3, "Organization")
    load(
        project,
        [
            timeline("2013-01-01", "ada", "ada/app", 1, "Paris", id=7),
            timeline("2013-01-02", "ada", "ada/app", 2, "Oslo", id=7),
            timeline("2013-01-02", "bob", "bob/copy", 9, id=8, fork=True),
            pull("2016-05-01", account("bob", 2), repo_object(9, acme, "big", 500)) | {"org": acme},
        ],
    )
    for kind in ("users", "repos"):
        query = (ROOT / f"examples/bigquery_{kind}.sql").read_text()
        query = re.sub("`githubarchive.*`", f"`{project.dataset}.{HOUR_0:%Y%m%d}`", query)
        found = project.bigquery.query(query).result()
        Path(kind).write_text("\n".join(json.dumps(dict(row)) for row in found))
        assert import_file(kind, SETTINGS).bad == 0
    assert board(columns=("login", "stars", "city")) == [("ada", 2, "Oslo")]
    assert board(board="organisations") == [("acme", 500)]


def test_users_whose_stars_are_counted_are_not_taken_for_repositories():
    user = {"id": 1, "login": "cy", "city": "Paris", "country": "France", "stars_count": 5}
    Path("page.json").write_text(json.dumps({"users": [user], "page": 1}))
    assert import_file("page.json", SETTINGS).kind == "users"
    assert rows("SELECT actor, location FROM users_files") == [("cy", "Paris, France")]


@pytest.mark.parametrize(
    ("headings", "cells", "place"),
    [
        ("City", "Oslo", ("Oslo", "NO")),
        ("City,State", "Paris,TX", ("Paris", "US")),
        ("City,State,Country", "Paris,OH,US", (None, "US")),
        ("State", "Bavaria", (None, "DE")),
        ("City,Country", "Richmond,CA", ("Richmond", "CA")),
        ("Country", "IL", (None, "IL")),
        ("City,State,Country", "Berlin,NULL,NA", ("Berlin", "DE")),
        ("Location,Country", "London,Canada", ("London", "CA")),
        ("Location,City", ",Oslo", ("Oslo", "NO")),
    ],
)
def test_every_column_of_an_address_is_used(headings, cells, place):
    Path("users.csv").write_text(f"Login,{headings}\nada,{cells}\n")
    assert import_file("users.csv", SETTINGS).ignored_columns == []
    imported(repo("ada/app", 1))
    assert board(columns=("city", "country_code")) == [place]


@pytest.mark.parametrize(
    "content",
    [
        'repo,language,"Sterne, alle",language\nada/app,Go,5,C\n',
        '{"repo": "ada/app", "language": "Go", "Sterne, alle": 5}\n',
        '[{"repo": "ada/app", "language": "Go", "Sterne, alle": 5}]',
    ],
)
def test_an_ignored_column_is_named_with_its_cure(content):
    Path("repos").write_text(content)
    assert re.search("ignored .*'Sterne, alle'.* holds 'stars'", cli("import", "repos").err)
    assert board() == [("ada", 0)]


def test_numbers_and_dates_as_spreadsheets_save_them():
    Path("repos.csv").write_text(
        "repo;id;GitHub Stars;seen_at\n"
        "ada/a;1.234567E+06;1.200E+03;43831\n"
        "ada/b;2;1,2e3;45292,75\n"
        "ada/c;1.23457E+08;1;\n"
        "ada/d;4;1.25E+01;\n"
        "ada/e;5;0;3/14/2020 12:05:00 AM\n"
        "ada/f;6;0;14.03.2020 18:30:00\n"
    )
    bad = dict(import_file("repos.csv", SETTINGS).bad_lines)
    assert (len(bad), "lost digits" in bad[4], "whole number" in bad[5]) == (2, True, True)
    assert rows("SELECT repo_id, stars, strftime(seen_at, '%Y-%m-%d %H:%M') FROM repos_files") == [
        (1234567, 1200, "2020-01-01 00:00"),
        (2, 1200, "2024-01-01 18:00"),
        (5, 0, "2020-03-14 00:05"),
        (6, 0, "2020-03-14 18:30"),
    ]


def test_users_among_repositories_are_reported_and_take_no_repository_by_id():
    owned = {"id": 1, "full_name": "ada/app", "language": "Go", "stars": 7}
    Path("both.json").write_text(json.dumps({"repos": [owned], "users": [account("cy", 1)]}))
    report = import_file("both.json", SETTINGS)
    assert report.bad_lines == [(1, "it is a user; import users from a file of their own")]
    assert board() == [("ada", 7)]


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_a_pipe_is_imported(packed):
    out, into = os.pipe()
    os.write(into, packed(b"login,location\nada,Paris\n"))
    os.close(into)
    import_file(f"/dev/fd/{out}", SETTINGS)
    os.close(out)
    assert rows("SELECT actor, location FROM users_files") == [("ada", "Paris")]
