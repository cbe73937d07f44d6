"""npuctl's views of a rig, as data."""

import contextlib
import json
import shutil
import sqlite3

from tests.harness import wait_for


def ask(rig, *arguments, **options):
    return json.loads(rig.npuctl(*arguments, "--json", **options).stdout)


def jobs(rig, *flags):
    return ask(rig, "jobs", *flags)["jobs"]


def events(rig, *flags):
    lines = rig.npuctl("events", "--all", "--json", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def until_event(rig, **fields):
    """Returns the first event that has these fields."""

    def matching():
        return [e for e in events(rig) if fields.items() <= e.items()]

    return wait_for(matching, f"an event with {fields}")[0]


def stored(file, kind, label=""):
    """How many events of that type, and with that in the label, the file has."""
    sql = "SELECT count(*) FROM events WHERE type = ? AND instr(label, ?)"
    # npud may not have made it yet.
    with contextlib.suppress(sqlite3.OperationalError):
        database = sqlite3.connect(f"file:{file}?mode=ro", uri=True)
        with contextlib.closing(database):
            return database.execute(sql, (kind, label)).fetchone()[0]
    return 0


def until_stored(file, kind, label=""):
    wait_for(lambda: stored(file, kind, label), f"a stored {kind} event")


def npuctl_as(rig, uid, *arguments, groups=(), expect=0):
    """Needs root. The user may use the socket, and has `groups` too."""
    program = rig.dir / "npuctl"
    if not program.exists():
        shutil.copy(shutil.which("npuctl"), program)
    # Not subprocess's own options, whose fork() hangs in gRPC's handlers.
    gids = ",".join(str(gid) for gid in (0, *groups))
    prefix = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={gids}"]
    return rig.run(*prefix, program, *arguments, on_device=False, expect=expect)


def ask_for_context(holder):
    """Has a gated program ask for a context, without waiting for the answer."""
    print("create(1)", file=holder.process.stdin, flush=True)
    return holder


def metrics(rig):
    """Each series's value, by its name with its labels."""
    lines = rig.npuctl("metrics").stdout.splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {series: float(value) for series, value in samples}
