-- Repositories under their newest names, by their items and those items' events.

WITH spelled AS (
    SELECT repo, repo_id, count(DISTINCT number) AS n, max(updated_at) AS last
    FROM issues_files WHERE {facts} GROUP BY ALL
    UNION ALL
    SELECT repo, repo_id, count(*), max(created_at)
    FROM events WHERE {events} AND contains(repo, '/') GROUP BY ALL
), identified AS (
    SELECT *, coalesce(repo_id, arg_max(repo_id, last) OVER (PARTITION BY lower(repo))) AS id
    FROM spelled
), repositories AS (
    SELECT arg_max(repo, (last IS NOT NULL, last, repo)) AS name, sum(n)::BIGINT AS weight,
           max(last) AS last
    FROM identified GROUP BY coalesce(id::VARCHAR, lower(repo))
)
-- A name means the repository that had it last. Old events have names that no filter can hold.
SELECT name FROM repositories
WHERE regexp_full_match(lower(name), '{valid}')
QUALIFY 1 = row_number() OVER (PARTITION BY lower(name) ORDER BY last DESC)
ORDER BY weight DESC, name
