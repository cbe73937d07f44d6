"""plant_bugs.py runs on demand, so this notices when the code moves from under it."""

from tests.simulation.plant_bugs import SUITES, TOP


def test_each_bug_has_one_place_in_the_code():
    misplaced = [
        bug.name
        for _, sources, bugs in SUITES
        for bug in bugs
        if (TOP / sources / bug.file).read_text().count(bug.right) != 1
    ]
    assert misplaced == []
