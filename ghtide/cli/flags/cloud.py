"""The cloud pipeline's commands."""

from ghtide.cli.parser import BIGQUERY, CLOUD, FILTER, RANGE, AddCommand

_API = ["github_api_url", "private_repos", "max_requests", "enrich_first"]


def add_commands(command: AddCommand) -> None:
    extract = command(
        "extract",
        "cloud.extract",
        "publish events to Pub/Sub: the newest hours, or a range",
        ["source", *RANGE, *FILTER, "keep_emails", *CLOUD, "pubsub_topic_id", "hours_behind",
         "batch_size", *BIGQUERY, "monthly_budget", "retention_days", "time_budget", "patience",
         "retry_timeout",
         *_API, "no_polling"],
    )  # fmt: skip
    extract.switch("--dry-run", "only print the price of the range")
    extract.switch("--yes", "agree to the price of the range")

    command(
        "process",
        "cloud.process",
        "drain the subscription into Firestore",
        [*CLOUD, "pubsub_subscription_id", "hooks", "keep_emails", "retention_days",
         "time_budget", "idle_timeout", "retry_timeout", "patience", "keywords", *_API],
    )  # fmt: skip

    letters = command(
        "dead-letters",
        "cloud.dead_letters",
        "list, replay or discard what could not be stored",
        [*CLOUD, "pubsub_topic_id"],
    )
    actions = ["list", "show", "replay", "discard"]
    letters.add_argument("action", nargs="?", choices=actions, default="list")
    letters.add_argument("ids", metavar="ID", nargs="*", help="as the list gives them")
    letters.switch("--all", "instead of naming ids")
    letters.formats()

    cost = command(
        "cost",
        "cloud.cost",
        "estimate the cloud pipeline's monthly bill",
        ["source", *RANGE, *FILTER, "retention_days", "no_polling", *CLOUD, *BIGQUERY],
    )
    cost.add_argument("--events-per-hour", metavar="N", type=int, help="instead of sampling hours")
    cost.add_argument("--event-bytes", metavar="N", type=int, default=2000, help="(default: 2000)")
    cost.add_argument(
        "--polled-repos", metavar="N", type=int, help="(default: the watch-list, with 50 an owner)"
    )
    cost.formats()
