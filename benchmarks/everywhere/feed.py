"""Publishing and replicating. The Action's steps end with a push to a bare repository."""

import os
import sys
from datetime import timedelta
from random import Random

from pyoxigraph import RdfFormat, parse, serialize

import ghtide
from benchmarks import hours
from benchmarks.measure import cli, expect, feature, program, python
from tests.feed.repository import git
from tests.feed.site import Site
from tests.feed.streams import PREFIXES

AN_HOUR = 1000
STRATEGIES = {"subject-pages": "<urn:ex:of>", "substring": "<urn:ex:name>", "time": "<urn:ex:at>"}
WORDS = "quay mill abbey heath lock ferry müller østre 橋 north old upper".split()  # noqa: SIM905


def listed(feed):
    """How many members the pages name, and how many of those differ."""
    pages = [page.read_text(encoding="utf-8") for page in feed.glob("*.t[tr]*")]
    sections = (page.partition("# Members\n")[2].partition("# Statements")[0] for page in pages)
    ids = [line.split()[0] for text in sections for line in text.split("\n\t")[1:]]
    return len(ids), len(set(ids))


def action(folder, **inputs):
    """From a new shallow clone, as on a runner. Gives the cost, and the feed."""
    if not (remote := folder / "remote.git").exists():
        git("init", "--bare", "-b", "main", remote)
        git("config", "gc.auto", "0", cwd=remote)
    checkout = folder / f"runner-{len(list(folder.glob('runner-*')))}"
    git("clone", "--depth=1", remote.as_uri(), checkout)
    variables = {name: value for name, value in os.environ.items() if "GITHUB" not in name}
    variables |= {f"INPUT_{name.upper()}": str(value) for name, value in inputs.items()}
    cost, _ = program(sys.executable, "-m", "ghtide.action", cwd=checkout, env=variables)
    expect(git("rev-parse", "main", cwd=remote), git("rev-parse", "HEAD", cwd=checkout))
    return cost, checkout / "output"


def owners_of(condition, store):
    query = f"SELECT lower(split_part(coalesce(repo, ''), '/', 1)) FROM events WHERE {condition}"
    return ghtide.sql(query, ghtide.Settings(store=store)).column(0).to_pylist()


@feature("Publishing", "real events", 1000, 5000)
def publishing(events, folder):
    length = events // AN_HOUR + 1
    archive = hours.build("feed", length, AN_HOUR, seed=7).resolve()
    *earlier, last = (
        archive / hours.file_name(hours.START + timedelta(hours=n)) for n in range(length)
    )
    source, store, watchlist = folder / "hours", folder / "lake", folder / "watch.txt"
    source.mkdir()
    for when, files in (("first", earlier), (f"{AN_HOUR:,} more", [last])):
        for file in files:
            os.link(file, source / file.name)
        cli("run", "--source", source, "--store", store)
        total = len(owners := owners_of("true", store))

        yield f"CLI, {when}", cli("publish", folder / "cli", "--store", store)[0]
        call = f"ghtide.publish('{folder}/python', ghtide.Settings(store='{store}'))"
        yield f"Python, {when}", python(call)[0]
        expect([listed(folder / "cli"), listed(folder / "python")], [(total, total)] * 2)

        if when == "first":  # the samples repeat their releases, which the Action takes once
            watched = set(sorted({*owners} - {"", *owners_of("type = 'ReleaseEvent'", store)})[::2])
            watchlist.write_text("\n".join(watched))
        cost, feed = action(folder, watchlist=watchlist, source=source)
        expect(listed(feed), (sum(owner in watched for owner in owners),) * 2)
        yield f"the Action, from hours, half of the owners, {when}", cost


def version(number, chance, in_graph):
    """Most are small. A few things have most of the versions, and a few versions a long text."""
    time = hours.START + timedelta(seconds=number * 200 + chance.randrange(5000))
    name = " ".join(chance.choices(WORDS, k=chance.randint(1, 4)))
    text = " ".join(chance.choices(WORDS, k=int(chance.paretovariate(1.2)) * 3 % 5000))
    parts = ", ".join(f"[ ex:n {n} ; ex:by ex:u{n} ]" for n in range(chance.choice([1, 1, 1, 6])))
    thing, id = f"ex:thing-{int(chance.paretovariate(0.3)) % 4000}", f"ex:v{number}"
    content = f'ex:text "{text}"@en ; ex:part {parts}'
    head = (
        f'{id} ex:at "{time:%Y-%m-%dT%H:%M:%SZ}"^^xsd:dateTime ; ex:of {thing} ; ex:name "{name}"'
    )
    body = f"{head} . {id} {{ {thing} {content} }}" if in_graph else f"{head} ; {content} ."
    return f"ex:s tree:member {id} . {body}\n"


def stream(members, suffix):
    """A root that links to lists of pages of 1 to 400 members. The last page of each can change."""
    folder = hours.WORK / f"stream-{members}-{suffix}"
    if (folder / "root.ttl").exists():
        return folder
    folder.mkdir(exist_ok=True)
    chance, link = Random(members), "<> tree:relation [ tree:node <{}.{}> ] .\n".format
    starts = [0]
    while starts[-1] < members:
        starts.append(min(starts[-1] + int(400 ** chance.random()), members))
    pages = len(starts) - 1
    for page in range(pages):
        numbers = range(starts[page], starts[page + 1])
        text = PREFIXES + "".join(version(n, chance, suffix == "jsonld") for n in numbers)
        if page % 20 < 19 and page + 1 < pages:
            text += link(page + 1, suffix) + "<> ldes:immutable true ."
        if suffix == "jsonld":
            quads = parse(text, RdfFormat.TRIG, base_iri=f"http://here.invalid/{page}.jsonld")
            text = serialize(quads, format=RdfFormat.JSON_LD).decode()
        text = text.replace("http://here.invalid/", "")
        (folder / f"{page}.{suffix}").write_text(text, encoding="utf-8")
    links = "".join(link(page, suffix) for page in range(0, pages, 20))
    root = "ex:s a ldes:EventStream ; ldes:timestampPath ex:at ; tree:view <> .\n"
    (folder / "root.ttl").write_text(PREFIXES + root + links)
    return folder


@feature("Replicating", "members", 1000, 10_000)
def replicating(members, folder):
    with Site(stream(members, "ttl")) as site:
        url = site.url + "root.ttl"
        for when in ("first", "again"):
            yield f"CLI, {when}", cli("replicate", url, folder / "cli")[0]
            yield f"Python, {when}", python(f"ghtide.replicate('{url}', '{folder}/python')")[0]
            cost, feed = action(folder, url=url)
            yield f"the Action, {when}", cost
            for mirror in (folder / "cli", folder / "python", feed):
                expect(listed(mirror), (members, members))
        for name, path in STRATEGIES.items():
            options = "--strategy", name, "--property-path", path
            yield f"CLI, by `{name}`", cli("replicate", url, folder / name, *options)[0]
            expect(listed(folder / name), (members, members))


@feature("Replicating JSON-LD with named graphs", "members", 300, 3000)
def named_graphs(members, folder):
    with Site(stream(members, "jsonld")) as site:
        yield "CLI", cli("replicate", site.url + "root.ttl", folder)[0]
    expect(listed(folder), (members, members))
