"""`ghtide metrics`."""

from ghtide.cli.parser import BOTS, FORMATS, RANGE, AddCommand


def add_commands(command: AddCommand) -> None:
    # One parser, not one for each mode, so that flags may stand on either side of `count`.
    metrics = command(
        "metrics",
        "metrics.metrics",
        "measure the health of projects: backlogs, waiting times, people",
        ["store", *RANGE, "repos", "watchlist", "exclude_repos", *BOTS],
    )
    add = metrics.add_argument
    add(
        "mode",
        nargs="?",
        choices=["count"],
        help="count events or states, instead of giving the ready-made metrics",
    )
    add("--plugin", action="append", metavar="FILE|NAME", help="run your own metric (repeatable)")
    add("--by", choices=["day", "week", "month"], type=str.lower, help="a row for each period")
    add(
        "--format",
        choices=[*FORMATS, "html"],
        type=str.lower,
        help="html is a report in one file (default: table, or the suffix of --output)",
    )
    add("-o", "--output", metavar="FILE", help="write a file instead of stdout")
    add("--ignore-authors", action="append", metavar="LOGINS", help="leave out these people")

    add = metrics.add_argument_group("for count").add_argument
    add(
        "--event",
        action="append",
        metavar="EVENT",
        help="opened, closed, reopened, merged, commented, labeled:NAME or unlabeled:NAME",
    )
    add("--comments", action="append", metavar="REGEX", help="comments that match (repeatable)")
    add("--state", action="append", metavar="TERMS", help="such as 'opened,!merged,labeled:lgtm'")
    add("--percentiles", action="extend", nargs="+", metavar="N,N", help="of the ages in the state")
    add("--log-author", action="store_true", help="add who acted or commented")

    add = metrics.add_argument_group("for count and plugins").add_argument
    add("--no-issues", action="store_true", help="only pull requests")
    add("--no-pull-requests", action="store_true", help="only issues")

    add = metrics.add_argument_group("for writing to InfluxDB").add_argument
    add("--influx", "--influx-host", metavar="URL", help="the server")
    add("--influx-database", metavar="NAME", help="a database of 1.x")
    add("--influx-bucket", metavar="NAME", help="a bucket of 2.x")
    add("--influx-org", metavar="NAME", help="the bucket's organisation")
    add("--name", metavar="NAME", help="the series' name, which is its measurement")
    add("--once", dest="one_run", action="store_true", help="write once (the default)")
    add("--frequency", type=float, metavar="N", help="go on, with N runs an hour")
    add("--rewrite", action="store_true", help="send every point, as to an emptied database")
