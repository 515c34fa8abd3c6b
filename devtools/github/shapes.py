"""REST's objects, with all the fields that GitHub's description requires of them."""

from zlib import crc32

_URL = "https://api.github.invalid"
_TIME = "2012-01-01T00:00:00Z"
_OF_USER = """avatar events followers following gists html organizations received_events repos
starred subscriptions"""
_OF_REPO = """archive assignees blobs branches clone collaborators comments commits compare contents
contributors deployments downloads events forks git git_commits git_refs git_tags hooks html
issue_comment issue_events issues keys labels languages merges milestones notifications pulls
releases ssh stargazers statuses subscribers subscription svn tags teams trees"""


def _links(kinds):
    return {"url": _URL, "node_id": "N", **{f"{kind}_url": _URL for kind in kinds.split()}}


def account(brief, base=_URL):
    own = {"url": f"{base}/users/{brief['login']}", "gravatar_id": "", "site_admin": False}
    return _links(_OF_USER) | own | brief


def profile(user, base):
    blank = dict.fromkeys(["bio", "blog", "company", "email", "hireable", "name"])
    counts = dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0)
    own = {"location": user.location, "created_at": user.created_at, "updated_at": _TIME}
    return account(user.brief, base) | blank | counts | own


def repository(repo, base=_URL):
    flags = "archived disabled has_issues has_projects has_wiki has_pages has_discussions"
    counts = "forks forks_count open_issues open_issues_count size network_count subscribers_count"
    return {
        **_links(_OF_REPO),
        **dict.fromkeys(flags.split(), False),
        **dict.fromkeys(counts.split(), 0),
        **dict.fromkeys(["stargazers_count", "watchers", "watchers_count"], repo.stars),
        **dict.fromkeys(["created_at", "updated_at", "pushed_at"], _TIME),
        **dict.fromkeys(["description", "homepage", "license", "mirror_url"]),
        "url": f"{base}/repos/{repo.full_name}",
        "id": repo.id,
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": account(repo.owner.brief),
        "private": repo.private,
        "fork": repo.fork,
        "language": repo.language,
        "default_branch": "main",
    }


def commit(repo, sha):
    parent, message, name = repo.commits[sha]
    person = {"name": name, "email": "dev@example.com", "date": _TIME}
    content = {"author": person, "committer": person, "message": message, "comment_count": 0}
    return _links("html comments") | {
        "sha": sha,
        "commit": content | {"url": _URL, "tree": {"sha": sha, "url": _URL}},
        "author": None,
        "committer": None,
        "parents": [{"sha": parent, "url": _URL}] if parent else [],
    }


def comparison(repo, base, shared, ahead, behind, page):
    statuses = ("ahead", "diverged") if ahead else ("identical", "behind")
    return _links("html permalink diff patch") | {
        "base_commit": commit(repo, base),
        "merge_base_commit": commit(repo, shared),
        "status": statuses[behind > 0],
        "ahead_by": ahead,
        "behind_by": behind,
        "total_commits": ahead,
        "commits": [commit(repo, sha) for sha in page],
    }


def release(stored):
    blank = {"name": None, "prerelease": False, "target_commitish": "main", "assets": []}
    links = _links("assets upload tarball zipball html")
    return links | blank | stored | {"author": account(stored["author"])}


def event(stored):
    """Real events stay as they are. An actor has no `type`, and `repo` can be empty."""
    blank = {"gravatar_id": "", "url": _URL, "avatar_url": _URL}
    actor = blank | {"display_login": stored["actor"]["login"].removesuffix("[bot]")}
    actor |= {name: value for name, value in stored["actor"].items() if name != "type"}
    return stored | {"actor": actor, "repo": stored["repo"] and {"url": _URL} | stored["repo"]}


def forkee(repo):
    left_out = ("network_count", "subscribers_count")
    return {name: value for name, value in repository(repo).items() if name not in left_out}


def label(stored):
    blank = {"node_id": "N", "url": _URL, "description": None, "color": "0", "default": False}
    return blank | {"id": crc32(stored["name"].encode())} | stored


def issue(item, is_pull):
    """As an event tells it, in a comment on a pull request too."""
    told = ("id", "url", "number", "title", "body", "state", "created_at", "updated_at")
    pull = {"pull_request": {"url": item["url"], "merged_at": item.get("merged_at")}}
    return {
        **{name: item[name] for name in told},
        **(pull | {"draft": item["draft"]} if is_pull else {}),
        "user": account(item["user"]),
        "labels": list(map(label, item["labels"])),
        "closed_at": item.get("closed_at"),
    }


def thin_pull(repo, item):
    """All that an event tells of a pull request."""
    branch = {"ref": "main", "sha": "0", "repo": {"id": repo.id, "url": _URL, "name": repo.name}}
    return {name: item[name] for name in ("url", "id", "number")} | {"head": branch, "base": branch}


def pull(repo, item):
    relations = "comments commits statuses html issue review_comments review_comment self"
    counts = "comments review_comments commits additions deletions changed_files"
    blank = "assignee auto_merge closed_at merged_at merge_commit_sha mergeable merged_by milestone"
    owner = account(repo.owner.brief)
    branch = {"label": "main", "ref": "main", "sha": "0", "user": owner}
    branch["repo"] = repository(repo) | {"has_downloads": False}
    return {
        **_links("html diff patch issue commits review_comments review_comment comments statuses"),
        **dict.fromkeys(counts.split(), 0),
        **dict.fromkeys(blank.split()),
        **dict.fromkeys(["locked", "maintainer_can_modify"], False),
        **item,
        "_links": {name: {"href": _URL} for name in relations.split()},
        "author_association": "NONE",
        "mergeable_state": "unknown",
        "merged": bool(item.get("merged_at")),
        "user": account(item["user"]),
        "labels": list(map(label, item["labels"])),
        "head": branch,
        "base": branch,
    }
