-- A campaign is one experiment, or those of an experiment file: each on one golden run. They are numbered from 0.
-- Values are JSON.
CREATE TABLE settings (experiment INTEGER, name TEXT, value TEXT NOT NULL, PRIMARY KEY (experiment, name));

-- What a fault strikes.
CREATE TABLE targets (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    address INTEGER,
    function TEXT NOT NULL,
    source TEXT NOT NULL,
    instruction TEXT NOT NULL,
    operand TEXT NOT NULL,
    alignment TEXT NOT NULL,
    field TEXT NOT NULL
);

CREATE TABLE verdicts (id INTEGER PRIMARY KEY, outcome TEXT NOT NULL, detail TEXT NOT NULL, cause TEXT NOT NULL);

-- Numbers that do not apply are -1 here, and NULL in `trials`.
CREATE TABLE runs (
    position INTEGER PRIMARY KEY, -- its experiment * 2^48, plus its place in the fault space or file
    target INTEGER NOT NULL REFERENCES targets,
    hit INTEGER NOT NULL,
    bit INTEGER NOT NULL,
    activation INTEGER NOT NULL,
    verdict INTEGER NOT NULL REFERENCES verdicts,
    last_step INTEGER NOT NULL,
    last_address INTEGER NOT NULL
);

-- The text of each fault that its target, hit and bit do not spell.
CREATE TABLE texts (position INTEGER PRIMARY KEY, fault TEXT NOT NULL);

-- The shards whose runs are stored, numbered like positions, with their count of each outcome as JSON.
CREATE TABLE shards (id INTEGER PRIMARY KEY, counts TEXT NOT NULL);

-- What each golden run reached of the code that its experiment covers.
CREATE TABLE lines (path TEXT NOT NULL, line INTEGER NOT NULL, reached INTEGER NOT NULL);
CREATE TABLE branches (address INTEGER NOT NULL, place TEXT NOT NULL, taken INTEGER NOT NULL, not_taken INTEGER NOT NULL);

CREATE VIEW trials AS
SELECT
    position,
    coalesce(fault, CASE model
        WHEN 'encoding' THEN printf('encoding:at=0x%x,bit=%d', address, bit)
        ELSE printf('%s:at=0x%x,hit=%d,operand=%s,bit=%d', model, address, hit, operand, bit)
    END) AS fault,
    outcome,
    detail,
    CASE WHEN outcome IN ('crash', 'detected') AND last_step >= 0 THEN last_step - activation END AS latency,
    function,
    source,
    alignment,
    field,
    cause,
    nullif(activation, -1) AS activation,
    CASE WHEN last_step >= 0 THEN printf('0x%x', last_address) END AS last_instruction,
    instruction,
    operand,
    nullif(bit, -1) AS bit,
    model,
    position >> 48 AS experiment
FROM runs
CROSS JOIN targets ON targets.id = target
CROSS JOIN verdicts ON verdicts.id = verdict
LEFT JOIN texts USING (position);
