"""The few fields of an event that documents, feeds and lists show, cut to a safe length."""

from ghtide.events.event import Event

_LONGEST_TEXT = 500
_MOST_LABELS = 30
_LONGEST_LABEL = 100

Value = str | int | bool | list[str]


def summarise(event: Event) -> dict[str, Value]:
    """Only what the event tells: a merge that its era does not record is absent, not false."""
    fields = event.fields
    path = fields.comment_path or fields.item_path
    told = {
        "number": fields.number,
        "title": fields.title,
        "url": fields.url or (path and event.repo and f"https://github.com/{event.repo}/{path}"),
        "state": fields.state,
        "merged": fields.merged,
        "dated_early": fields.dated_early or None,
        "author": fields.author,
        "ref": fields.ref,
        "ref_type": fields.ref_type,
        "tag": fields.tag,
        "prerelease": fields.prerelease,
        "sha": fields.head,
        "size": fields.size,
    }
    summary: dict[str, Value] = {
        name: value[:_LONGEST_TEXT] if isinstance(value, str) else value
        for name, value in told.items()
        if value is not None
    }
    if fields.labels is not None:
        summary["labels"] = [name[:_LONGEST_LABEL] for name in fields.labels[:_MOST_LABELS]]
    return summary
