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
    operator TEXT NOT NULL,
    odc_type TEXT NOT NULL,
    change TEXT NOT NULL,
    alignment TEXT NOT NULL,
    field TEXT NOT NULL,
    subfield TEXT NOT NULL,
    width INTEGER,
    use TEXT NOT NULL,
    jump_bit TEXT NOT NULL,
    instruction_class TEXT NOT NULL,
    mutation TEXT NOT NULL,
    mutation_group TEXT NOT NULL,
    invalidity TEXT NOT NULL,
    becomes TEXT NOT NULL,
    addressing TEXT NOT NULL,
    new_addressing TEXT NOT NULL,
    epilogue TEXT NOT NULL,
    encoding TEXT NOT NULL,
    file_offset INTEGER
);

CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY,
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL,
    cause TEXT NOT NULL,
    latent INTEGER -- whether it left a global wrong. NULL unless it is benign and the program has debug information
);

-- Numbers that do not apply are -1 here, and NULL in `trials`.
CREATE TABLE runs (
    position INTEGER PRIMARY KEY, -- its experiment * 2^48, plus its place in the fault space or file
    target INTEGER NOT NULL REFERENCES targets,
    hit INTEGER NOT NULL,
    bit INTEGER NOT NULL,
    activation INTEGER NOT NULL,
    verdict INTEGER NOT NULL REFERENCES verdicts,
    last_step INTEGER NOT NULL,
    last_address INTEGER NOT NULL,
    weight INTEGER NOT NULL -- how many faults of the space it stands for
);

-- The text of each fault that its target, hit and bit do not spell.
CREATE TABLE texts (position INTEGER PRIMARY KEY, fault TEXT NOT NULL);

-- The shards whose runs are stored, numbered like positions, with their faults' count of each outcome as JSON.
CREATE TABLE shards (id INTEGER PRIMARY KEY, counts TEXT NOT NULL);

-- What each golden run reached of the code that its experiment covers.
CREATE TABLE lines (path TEXT NOT NULL, line INTEGER NOT NULL, reached INTEGER NOT NULL);
CREATE TABLE branches (address INTEGER NOT NULL, place TEXT NOT NULL, taken INTEGER NOT NULL, not_taken INTEGER NOT NULL);

-- The steps of the covered code, for an experiment that has both classes and detectors. A class's members strike at the
-- last `weight` of these up to its activation, which gives each its own latency.
CREATE TABLE stretches (experiment INTEGER NOT NULL, first INTEGER NOT NULL, length INTEGER NOT NULL);

-- For an experiment that has classes, the instructions of the covered code, and which of them each step of the golden
-- run executed: a zstandard frame of little-endian 32-bit numbers for each chunk, with -1 for other code. This says where
-- each member of a class strikes. The setting `timeline` is true where they are filled; 0.2.0 has neither table.
CREATE TABLE sites (
    experiment INTEGER NOT NULL,
    number INTEGER NOT NULL,
    address INTEGER NOT NULL,
    function TEXT NOT NULL,
    source TEXT NOT NULL,
    instruction TEXT NOT NULL
);
CREATE TABLE timeline (experiment INTEGER NOT NULL, chunk INTEGER NOT NULL, sites BLOB NOT NULL);

-- For each encoding experiment, the steps of the code that it covers: by instruction, and by where each register pointed.
CREATE TABLE mix (experiment INTEGER NOT NULL, mnemonic TEXT NOT NULL, mutation_group TEXT NOT NULL, steps INTEGER NOT NULL);
CREATE TABLE pointers (experiment INTEGER NOT NULL, register TEXT NOT NULL, area TEXT NOT NULL, steps INTEGER NOT NULL);
