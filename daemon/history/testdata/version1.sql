-- A history file of version 1, which every later npud must read. Never edit it.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = 1852863844;
PRAGMA user_version = 1;
CREATE TABLE events (
  shelf INTEGER NOT NULL,
  npud_start INTEGER NOT NULL,
  sequence INTEGER NOT NULL,
  start_us INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  uid INTEGER,
  container TEXT NOT NULL,
  label TEXT NOT NULL,
  job INTEGER NOT NULL,
  type TEXT NOT NULL,
  outcome TEXT NOT NULL,
  simulated INTEGER NOT NULL,
  queue_ns INTEGER NOT NULL,
  pid INTEGER NOT NULL,
  count INTEGER NOT NULL,
  load_ns INTEGER NOT NULL,
  sync_ns INTEGER NOT NULL,
  npu_ns INTEGER NOT NULL,
  held_ns INTEGER NOT NULL,
  slot_ns INTEGER NOT NULL,
  kept_waiting_ns INTEGER NOT NULL,
  peak_contexts INTEGER NOT NULL,
  submissions INTEGER NOT NULL,
  part_of INTEGER NOT NULL,
  continued INTEGER NOT NULL,
  blocker_uid INTEGER,
  blocker_container TEXT NOT NULL,
  blocker_label TEXT NOT NULL,
  blocker_job INTEGER NOT NULL,
  kind TEXT NOT NULL,
  reason TEXT NOT NULL,
  context INTEGER NOT NULL,
  swaps INTEGER NOT NULL,
  power_mode TEXT NOT NULL,
  outsiders INTEGER NOT NULL,
  hung_runs INTEGER NOT NULL,
  detail TEXT NOT NULL,
  share_group TEXT NOT NULL,
  design TEXT NOT NULL,
  PRIMARY KEY (shelf, npud_start, sequence)
) WITHOUT ROWID;
INSERT INTO events VALUES (
  5, 1700000000000000, 1, 1700000000000000, 0, NULL, '', '', 0, 'device', '', 0,
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, '', '', 0, 'ready', '', 0, 0, '',
  0, 0, '', '', '');
INSERT INTO events VALUES (
  3, 1700000000000000, 2, 1700000001000000, 9000000000, 1000, 'c1',
  'nightly / gemm', 7, 'command', 'timeout', 1, 2000000000, 4711, 3, 11, 12,
  13, 6000000000, 12000000000, 5000000000, 2, 40, 5, 1, 1001, 'c2', 'other', 4,
  'gated', 'why', 14, 15, 'turbo', 16, 17, 'a run hung', 'ci', 'abc');
INSERT INTO events VALUES (
  6, 1700000000000000, 8, 1700000002000000, 10000000000, 1000, '', 'hog', 8,
  'command', 'ended', 0, 0, 0, 0, 0, 0, 0, 10000000000, 0, 0, 0, 0, 0, 0,
  NULL, '', '', 0, 'exclusive', '', 0, 0, '', 0, 0, '', '', '');
