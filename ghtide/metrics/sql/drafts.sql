-- Adds to `timeline` when pull requests became ready or drafts, as far as the archive shows.

INSERT INTO timeline BY NAME
WITH drafts AS (
    SELECT item FROM unfetched WHERE is_draft OR event IN ('ready_for_review', 'converted_to_draft')
    UNION SELECT item FROM fetched WHERE is_draft
), reported AS (
    SELECT item, time, event = 'converted_to_draft' AS is_draft, actor, position, undated,
           true AS recorded
    FROM unfetched
    WHERE event IN ('ready_for_review', 'converted_to_draft') AND time > coalesce(fetched_until, 0)
    UNION ALL
    SELECT item, shown_at, is_draft, NULL, position, false, false
    FROM unfetched SEMI JOIN drafts USING (item) WHERE is_draft IS NOT NULL
    UNION ALL
    SELECT item, updated, is_draft, NULL, 0, false, false
    FROM fetched SEMI JOIN drafts USING (item) WHERE is_draft IS NOT NULL
), turns AS (
    SELECT *, lag(time) OVER in_order AS time_before FROM reported
    WINDOW in_order AS (PARTITION BY item ORDER BY time, NOT recorded, position)
    QUALIFY recorded OR is_draft <> lag(is_draft) OVER in_order
)
-- A copy that is ready is often that of the first response, so its time would make the wait zero.
SELECT item, if(is_draft, 'convert_to_draft', 'ready_for_review') AS event, actor, position,
       if(recorded OR is_draft, turns.time, least(time_before + 1, turns.time)) AS time,
       turns.undated OR NOT recorded AS inferred,
       turns.undated OR NOT (recorded OR is_draft) AS undated
FROM turns
WINDOW in_order AS (PARTITION BY item ORDER BY turns.time, NOT recorded, position)
-- A copy may show a change before its event comes.
QUALIFY recorded OR NOT lead(recorded, 1, false) OVER in_order
    OR lead(is_draft) OVER in_order <> is_draft;
