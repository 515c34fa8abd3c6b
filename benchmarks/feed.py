"""Replicating beside the npm ldes-client, and what one more hour costs to publish."""

import logging
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import ghtide
from benchmarks import hours
from benchmarks.measure import GHTIDE, at_least, at_most, medians, memory, report, seconds
from tests.feed.site import Site
from tests.feed.streams import NODE_MODULES, PREFIXES, read_with_ldes_client

WORK = Path("build/feed")
PEER = ["node", NODE_MODULES / "ldes-client/dist/bin/cli.js"]
MEMBERS, ON_A_PAGE, RUNS = 100_000, 100, 3
AN_HOUR = 1000
STRATEGIES = {"subject-pages": "dct:isVersionOf", "substring": "rdfs:label", "time": "dct:created"}

HEAD = f"""{PREFIXES}
@prefix dct: <http://purl.org/dc/terms/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
STREAM = """
ex:stream a ldes:EventStream ; tree:view <> ;
    ldes:timestampPath dct:created ; ldes:versionOfPath dct:isVersionOf ;
    tree:shape [ a sh:NodeShape ; sh:property
        [ sh:path dct:created ; sh:minCount 1 ],
        [ sh:path ex:town ; sh:node [ a sh:NodeShape ] ] ] .
"""
TOWNS = "".join(f'ex:town-{n} a ex:Town ; rdfs:label "Town {n}" .\n' for n in range(20))


def member(n):
    """A version of an address, with a blank node and a node that others share: 11 statements."""
    time, street, town = hours.START + timedelta(minutes=n), n * 7919 % 5000, n % 20
    return f"""
ex:stream tree:member ex:version-{n} .
ex:version-{n} a ex:Address ; dct:isVersionOf ex:address-{street} ; rdfs:label "{street} Road"@en ;
    dct:created "{time:%Y-%m-%dT%H:%M:%SZ}"^^xsd:dateTime ; ex:number {n % 300} ;
    ex:town ex:town-{town} ; ex:position [ a ex:Point ; ex:wkt "POINT({n % 977} {n % 991})" ] .
"""


def source(form, members):
    """A list, in which each page links to the next, or a tree whose root links to all."""
    folder, pages = WORK / f"{form}-{members}", members // ON_A_PAGE
    if not (folder / "root.ttl").exists():
        folder.mkdir(parents=True, exist_ok=True)
        link = "<> tree:relation [ a tree:Relation ; tree:node <{}.ttl> ] .\n".format
        for page in range(pages):
            text = "".join(map(member, range(page * ON_A_PAGE, (page + 1) * ON_A_PAGE)))
            onward = link(page + 1) if form == "list" and page + 1 < pages else ""
            (folder / f"{page}.ttl").write_text(HEAD + text + TOWNS + onward)
        links = "".join(map(link, range(1 if form == "list" else pages)))
        (folder / "root.ttl").write_text(HEAD + STREAM + links)
    return f"{folder.name}/root.ttl"


def mirroring(url, *options):
    mirror = WORK / "mirror"
    return [*GHTIDE, "replicate", url, mirror, *options], lambda: shutil.rmtree(mirror, True)


def race(site):
    for form in ("list", "tree"):
        url = site.url + source(form, MEMBERS)
        print(f"Replicating {MEMBERS:,} members from a {form}")
        peer = [*PEER, "-q", url], None
        took = medians({"peer": peer, "ours": mirroring(url)}, RUNS)
        report("ghtide, writing the mirror", f"{took['ours']:.2f} s")
        report("ldes-client, writing nothing", f"{took['peer']:.2f} s")
        at_least("ghtide is faster by", took["peer"] / took["ours"], 3)
        again = medians({"again": (mirroring(url)[0], None)}, RUNS)["again"]
        report("a run with nothing new, all pages being mutable", f"{again:.2f} s")


def equality(site):
    print("ldes-client reads the same from a source of 2,000 members and from its mirrors")
    url = site.url + source("list", 2_000)
    [expected] = read_with_ldes_client(url)
    for name, path in {"basic": "rdf:type", **STRATEGIES}.items():
        options = ["--strategy", name, "--property-path", path, "--page-size", "10"]
        seconds(*mirroring(url, *options))
        [read] = read_with_ldes_client(site.url + "mirror/root.ttl")
        report(name, f"{len(read):,}", "equal", sorted(read) == sorted(expected))


def flatness(site):
    print("Peak memory")
    sizes = MEMBERS, 5 * MEMBERS
    peaks = [memory(*mirroring(site.url + source("list", size))).megabytes for size in sizes]
    for size, peak in zip(sizes, peaks, strict=True):
        report(f"{size:,} members", f"{peak:.0f} MB")
    at_most("five times the members take", peaks[1] / peaks[0], 1.2)


def one_more_hour(_):
    print("Publishing one more hour of real events")
    took = {}
    for before in (1, 300):
        store, base, out = (WORK / name for name in ("lake", "published", "one-more"))
        for folder in (store, base):
            shutil.rmtree(folder, True)
        last = hours.START + timedelta(hours=before)
        settings = ghtide.Settings(store=store, source=hours.build("feed", before + 1, AN_HOUR))
        ghtide.run(settings.replace(end=last))
        held = ghtide.publish(base, settings).members
        ghtide.run(settings)

        def afresh(base=base, out=out):
            shutil.rmtree(out, True)
            subprocess.run(["cp", "-al", base, out], check=True)

        command = [*GHTIDE, "publish", out, "--store", store]
        took[before] = medians({"publish": (command, afresh)}, 5)["publish"]
        report(f"{AN_HOUR:,} events onto {held:,}", f"{took[before]:.2f} s")
    at_most("300 times the history takes", took[300] / took[1], 1.3)


PARTS = {part.__name__: part for part in (race, equality, flatness, one_more_hour)}

if __name__ == "__main__":
    logging.disable(logging.WARNING)  # these hours are thin
    with Site(WORK) as served:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](served)
