"""Builds archive hours of pushes with millions of varied commit messages."""

import gzip
from datetime import timedelta
from random import Random

import msgspec

from benchmarks.hours import START, WORK, file_name, sample_events

_PUSHES_AN_HOUR = 50_000
_PUSHED_AGAIN = 0.08  # the share of pushes that repeat an earlier one's commits on another branch


def build(messages: int, seed: int = 1):
    """A folder of hours. It is built once and kept."""
    folder = WORK / f"pushes-{messages}-seed{seed}"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        maker, hour = _Maker(Random(seed)), START
        while maker.messages < messages:
            with gzip.open(draft / file_name(hour), "wb", 1) as file:
                file.write(msgspec.json.Encoder().encode_lines(maker.hour(hour, messages)))
            hour += timedelta(hours=1)
        draft.rename(folder)
    return folder


class _Maker:
    """Pushes are shaped like real ones. A message is the start of a real one, the end of another,
    and a number, so that hardly any two are alike."""

    def __init__(self, random):
        events = map(msgspec.json.decode, sample_events())
        self._real = [e for e in events if e["type"] == "PushEvent" and e["payload"].get("commits")]
        self._texts = [c["message"] for event in self._real for c in event["payload"]["commits"]]
        self._random, self._recent, self.messages = random, [], 0

    def hour(self, hour, until):
        for number in range(_PUSHES_AN_HOUR):
            if self.messages >= until:
                return
            repo, actor, commits, size = self._push()
            self.messages += len(commits)
            id = int(hour.timestamp()) // 3600 * 10**6 + number
            time = hour + timedelta(seconds=number * 3600 // _PUSHES_AN_HOUR)
            payload = {"push_id": id, "size": size, "distinct_size": size}
            payload |= {"ref": "refs/heads/main", "head": commits[-1]["sha"], "before": self._sha()}
            yield {
                "id": str(id),
                "type": "PushEvent",
                "actor": actor,
                "repo": repo,
                "payload": payload | {"commits": commits},
                "public": True,
                "created_at": f"{time:%Y-%m-%dT%H:%M:%SZ}",
            }

    def _push(self):
        random = self._random
        if self._recent and random.random() < _PUSHED_AGAIN:
            return random.choice(self._recent)
        real, twin = random.choice(self._real), random.randrange(40)
        repo = {"id": real["repo"]["id"] * 40 + twin, "name": f"{real['repo']['name']}-{twin}"}
        actor = {"id": real["actor"]["id"], "login": real["actor"]["login"]}
        commits = [self._commit(repo, like) for like in real["payload"]["commits"]]
        self._recent.append((repo, actor, commits, real["payload"]["size"]))
        return self._recent[-1]

    def _commit(self, repo, like):
        start, end, sha = like["message"], self._random.choice(self._texts), self._sha()
        cut = self._random.random()
        message = f"{start[: int(len(start) * cut)]} {end[int(len(end) * cut) :]}"
        message = message.replace("@", " ")  # ghtide would mask an address, and MongoDB would not
        return {
            "sha": sha,
            "author": {"name": like["author"]["name"]},
            "message": f"{message} #{self._random.randrange(100_000)}",
            "distinct": True,
            "url": f"https://api.github.com/repos/{repo['name']}/commits/{sha}",
        }

    def _sha(self):
        return self._random.randbytes(20).hex()
