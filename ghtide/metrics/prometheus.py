"""The ready-made metrics in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ghtide.metrics.catalogue import BY_NAME, Row

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_HELP = {name: metric.meaning for name, metric in BY_NAME.items()} | {
    "complete": "1 if the lake holds all that a metric needs, and 0 if not",
    "waiting": "Items that are still waiting, and so are not in a metric's median",
    "waiting_complete": "1 if the lake holds all the items that are still waiting, and 0 if not",
    "repositories_left_out": "Repositories beyond those that one scrape exposes",
}


def exposition(rows_by_repo: Mapping[str, Iterable[Row]], left_out: int = 0) -> str:
    """The text of one scrape. A value that is unknown is absent, not zero.

    All samples are gauges, since late events can lower any.
    """
    samples: dict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
    for repo, rows in rows_by_repo.items():
        for row in rows:
            labels = {"repo": repo} | ({"label": row.label} if row.label else {})
            about = labels | {"metric": row.metric}
            samples["complete"].append((about, int(row.coverage == "complete")))
            if row.value is not None:
                samples[row.metric].append((labels, row.value))
            if row.waiting_coverage:
                samples["waiting_complete"].append((about, int(row.waiting_coverage == "complete")))
            if row.waiting is not None:
                samples["waiting"].append((about, row.waiting))
    samples["repositories_left_out"].append(({}, left_out))
    lines = []
    for name, family in samples.items():
        lines += [f"# HELP ghtide_{name} {_HELP[name]}.", f"# TYPE ghtide_{name} gauge"]
        lines += [f"ghtide_{name}{_labels(labels)} {value}" for labels, value in family]
    return "\n".join(lines) + "\n"


def _labels(labels: Mapping[str, str]) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = ",".join(f'{name}="{text.translate(escapes)}"' for name, text in labels.items())
    return pairs and f"{{{pairs}}}"
