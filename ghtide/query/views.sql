-- Each `*_files` relation holds the rows of one kind in the snapshot. That of commits has the fetched
-- ones too, since DuckDB reads a column of a union even to count it.

CREATE OR REPLACE VIEW events AS
SELECT key, id, type, action, created_at, repo_id, repo, actor_id, actor, org, payload,
       org_id, public, other, extra, batch, unlisted
FROM events_files;

CREATE OR REPLACE VIEW commits AS
SELECT key, created_at, repo, sha, author_name, message,
       position, is_distinct, repo_id, actor, batch
FROM commits_files;

CREATE OR REPLACE VIEW unenriched_pushes AS
FROM events
WHERE type = 'PushEvent' AND unlisted IS DISTINCT FROM 0
  AND key NOT IN (
      SELECT key FROM outcomes_files WHERE outcome IN ('enriched', 'partly enriched', 'gone')
      UNION ALL SELECT key FROM fetched_files
  );

-- Facts under their repository's current name. Dumps do not always have its id.
CREATE OR REPLACE MACRO under_current_names(facts) AS TABLE
WITH stored AS (
    SELECT repo AS stored_as, repo_id AS stored_id, max((updated_at, batch)) AS latest
    FROM issues_files GROUP BY ALL
), identified AS (
    SELECT *, coalesce(
        stored_id, arg_max(stored_id, latest) OVER (PARTITION BY lower(stored_as))
    ) AS known_id
    FROM stored
), named AS (
    SELECT *, arg_max(stored_as, latest) OVER (
        PARTITION BY coalesce(known_id::VARCHAR, lower(stored_as))
    ) AS known_as
    FROM identified
)
SELECT fact.* REPLACE (coalesce(known_as, repo) AS repo, coalesce(known_id, repo_id) AS repo_id)
FROM query_table(facts) AS fact
LEFT JOIN named ON repo = stored_as AND repo_id IS NOT DISTINCT FROM stored_id;

CREATE OR REPLACE VIEW issues AS
SELECT repo, number, is_pull_request, title, actor AS author, state, state_reason, labels, is_draft,
       created_at, updated_at, closed_at, merged_at, body,
       repo_id, actor_id AS author_id, source, seen_at, batch
FROM under_current_names(issues_files)
QUALIFY NOT coalesce(gone, false) AND 1 = row_number() OVER (
    PARTITION BY repo, repo_id, number ORDER BY updated_at DESC, seen_at DESC, batch DESC
);

CREATE OR REPLACE VIEW issue_events AS
SELECT repo, number, id, event, label, actor, created_at, repo_id, actor_id, source, seen_at, batch,
       position
FROM under_current_names(issue_events_files)
QUALIFY NOT coalesce(gone, false) AND 1 = row_number() OVER (
    PARTITION BY repo, repo_id, number, event, id ORDER BY batch DESC
);

CREATE OR REPLACE VIEW comments AS
SELECT repo, number, id, type, state, actor AS author, created_at, updated_at, body,
       repo_id, actor_id AS author_id, source, seen_at, batch
FROM under_current_names(comments_files)
QUALIFY NOT coalesce(gone, false) AND 1 = row_number() OVER (
    PARTITION BY repo, repo_id, number, type, id ORDER BY updated_at DESC, seen_at DESC, batch DESC
);

CREATE OR REPLACE VIEW bad_records AS
SELECT DISTINCT note ->> 'source' AS source, note ->> 'unit' AS unit,
                note ->> 'reason' AS reason, note ->> 'text' AS text
FROM bad_files;

CREATE OR REPLACE VIEW receipts AS
WITH receipt AS (
    SELECT unnest(from_json(note, '{
        "source": "VARCHAR", "unit": "VARCHAR", "hour": "TIMESTAMPTZ", "state": "VARCHAR",
        "seen": "BIGINT", "kept": "BIGINT", "added": "BIGINT", "bad": "BIGINT",
        "reason": "VARCHAR", "read_at": "TIMESTAMPTZ", "filter": "VARCHAR",
        "subject": "VARCHAR", "position": "VARCHAR"
    }'))
    FROM ledger_files
)
SELECT receipt.* REPLACE (
    coalesce(seen, 0) AS seen, coalesce(kept, 0) AS kept, coalesce(added, 0) AS added,
    coalesce(bad, 0) AS bad, filters_files.note ->> 'filter' AS filter
)
FROM receipt LEFT JOIN filters_files ON receipt.filter = (filters_files.note ->> 'id');
