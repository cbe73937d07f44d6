"""Prints `N passed, N failed, N skipped` for the test cases of one Bazel run.

The argument is the run's build event file. A target that fails without a
failing case, as by a crash or a build error, counts as one failure.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_cases(result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter(
            "testcase"
        ):
            tags = {child.tag for child in case}
            if tags & {"failure", "error"}:
                counts["failed"] += 1
            elif "skipped" in tags or case.get("status") == "notrun":
                counts["skipped"] += 1
            else:
                counts["passed"] += 1
    if result["status"] != "PASSED" and not counts["failed"]:
        counts["failed"] = 1
    return counts


def main(events: str) -> None:
    counts: Counter[str] = Counter()
    succeeded = False
    for line in Path(events).read_text().splitlines():
        event = json.loads(line)
        if "testResult" in event:
            counts += count_cases(event["testResult"])
        elif "completed" in event and not event["completed"].get("success"):
            counts["failed"] += 1
        elif "finished" in event:
            succeeded = event["finished"].get("overallSuccess", False)
    if not succeeded and not counts["failed"]:
        counts["failed"] = 1
    print(", ".join(f"{counts[k]} {k}" for k in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main(sys.argv[1])
