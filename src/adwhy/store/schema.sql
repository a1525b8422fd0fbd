-- Format 1. Times are UTC.

-- One export, or one pulled date range. Snapshots are never deleted.
CREATE TABLE snapshots (
    id INTEGER NOT NULL,
    series_id INTEGER NOT NULL, -- The snapshots of a series are read as one file.
    layout_id INTEGER,          -- Null for a range without rows.
    platform VARCHAR,
    account_id VARCHAR,         -- Null for an export.
    name VARCHAR NOT NULL,
    first_day DATE,
    last_day DATE,
    known_on DATE NOT NULL,     -- The day on which the platform reported these figures.
    added_at TIMESTAMP NOT NULL,
    digest VARCHAR,
    dialect VARCHAR NOT NULL    -- JSON: how to parse the cells.
);

-- Each list of headers has a table `rows_<id>`, in which header N is the column `cell_N`. Its other columns are
-- `snapshot_id`, `row` (the row number in the file), `day` (the last that the row covers), `replaced_on` (null while the
-- row counts) and `restated_on` (the same, considering only snapshots with the same breakdown).
CREATE TABLE layouts (id INTEGER NOT NULL, headers VARCHAR[] NOT NULL, types VARCHAR[] NOT NULL);

-- Each change to an ad's status, budgets, copy or picture.
CREATE TABLE ad_attributes (
    version INTEGER NOT NULL,
    platform VARCHAR NOT NULL,
    account_id VARCHAR NOT NULL,
    known_on DATE NOT NULL,
    key_headers VARCHAR[] NOT NULL,
    key_values VARCHAR[] NOT NULL,
    header VARCHAR NOT NULL,
    header_index INTEGER NOT NULL,
    is_image BOOLEAN NOT NULL,
    value VARCHAR
);

-- The advice of each report, by the last day of its data.
CREATE TABLE advice (
    last_day DATE NOT NULL,
    saved_at TIMESTAMP NOT NULL,
    platform VARCHAR,
    level VARCHAR NOT NULL,
    ad VARCHAR NOT NULL,
    name VARCHAR,
    campaign VARCHAR,
    ad_set VARCHAR,
    currency VARCHAR,
    action VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    conversions_header VARCHAR,
    target DOUBLE,
    peer_value DOUBLE,
    expected DOUBLE,
    expected_low DOUBLE,
    expected_high DOUBLE,
    weekly_spend DOUBLE,
    suggested_weekly_spend DOUBLE,
    recent_value DOUBLE,     -- Results per unit of spend in the last seven days.
    stop_probability DOUBLE  -- Within seven days.
);
