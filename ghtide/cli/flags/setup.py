"""The commands for getting started."""

from ghtide.cli.parser import CLOUD, FILTER, RANGE, AddCommand


def add_commands(command: AddCommand) -> None:
    init = command("init", "setup.init", "write a commented ghtide.toml and a hooks file")
    init.add_argument("folder", metavar="DIR", nargs="?", default=".", help="where (default: here)")
    init.flags(["repos", "types", "project_id"])

    doctor = command(
        "doctor",
        "setup.doctor",
        "check settings, credentials and cloud resources, and say how to fix each",
        ["store", "source", *RANGE, *FILTER, "hooks", "scheduler", "github_api_url", *CLOUD,
         "pubsub_topic_id", "pubsub_subscription_id", "check_timeout", "patience"],
    )  # fmt: skip
    doctor.switch("--online", "ask the archive and GitHub too, not only hosts that settings name")
    doctor.formats()

    completion = command("completion", "setup.completion", "print a shell's completion script")
    completion.add_argument("shell", choices=["bash", "zsh", "fish"])

    for parser in (init, doctor, completion):  # they have to work beside a broken ghtide.toml
        parser.set_defaults(needs_settings=False)
