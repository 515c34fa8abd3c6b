-- What people wrote, other than commit messages, each time that the lake has it. `path` is the
-- text's place on GitHub below its repository. Only payloads that hold `$needle` are parsed.
WITH parsed AS (
    SELECT key, type, created_at, public, repo_id, repo, actor, unnest(from_json(payload, '{
        "issue": {"number": "BIGINT", "title": "VARCHAR", "body": "VARCHAR", "user": {"login": "VARCHAR", "id": "BIGINT"}},
        "pull_request": {"number": "BIGINT", "title": "VARCHAR", "body": "VARCHAR", "user": {"login": "VARCHAR", "id": "BIGINT"}},
        "discussion": {"number": "BIGINT", "title": "VARCHAR", "body": "VARCHAR", "user": {"login": "VARCHAR", "id": "BIGINT"}},
        "comment": {"id": "VARCHAR", "body": "VARCHAR", "commit_id": "VARCHAR"},
        "review": {"id": "VARCHAR", "body": "VARCHAR"},
        "release": {"tag_name": "VARCHAR", "name": "VARCHAR", "body": "VARCHAR"}
    }'))
    FROM events
    WHERE regexp_matches(type, 'Issue|PullRequest|Discussion|Comment|Release')
      AND contains(payload, $needle)
), addressed AS (
    -- Other people's events repeat what a forgotten person wrote.
    SELECT *, if(is_forgotten(item.user.login, item.user.id), NULL, item) AS written,
           coalesce('discussions/' || discussion.number, 'issues/' || item.number) AS item_path,
           'releases/tag/' || url_encode(release.tag_name) AS release_path,
           CASE type
               WHEN 'CommitCommentEvent'
               THEN 'commit/' || comment.commit_id || '#commitcomment-' || comment.id
               WHEN 'PullRequestReviewCommentEvent'
               THEN 'pull/' || item.number || '#discussion_r' || comment.id
               WHEN 'PullRequestReviewEvent'
               THEN 'pull/' || item.number || '#pullrequestreview-' || review.id
               ELSE item_path || '#issuecomment-' || comment.id
           END AS comment_path
    FROM (SELECT *, coalesce(issue, pull_request, discussion) AS item FROM parsed)
)
SELECT key, type, created_at, public, repo_id, repo, unnest([
    {found_in: 'title', actor: written.user.login, message: written.title, path: item_path},
    {found_in: 'body', actor: written.user.login, message: written.body, path: item_path},
    {found_in: 'comment', actor: actor, message: coalesce(comment.body, review.body), path: comment_path},
    {found_in: 'title', actor: actor, message: release.name, path: release_path},
    {found_in: 'release', actor: actor, message: release.body, path: release_path}
], recursive := true)
FROM addressed
UNION ALL
SELECT repo || '#' || number, if(is_pull_request, 'PullRequestEvent', 'IssuesEvent'), created_at, true,
       repo_id, repo, unnest(['title', 'body']), author, unnest([title, body]), 'issues/' || number
FROM issues
UNION ALL
SELECT type || id,
       CASE type
           WHEN 'review' THEN 'PullRequestReviewEvent'
           WHEN 'review_comment' THEN 'PullRequestReviewCommentEvent'
           ELSE 'IssueCommentEvent'
       END,
       created_at, true, repo_id, repo, 'comment', author, body,
       CASE type
           WHEN 'review' THEN 'pull/' || number || '#pullrequestreview-'
           WHEN 'review_comment' THEN 'pull/' || number || '#discussion_r'
           ELSE 'issues/' || number || '#issuecomment-'
       END || id
FROM comments
