"""Counts the test cases that Meson ran in the given build folders. Meson itself counts only whole programs."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

GOOGLETEST = re.compile(r"^\[  (PASSED|FAILED|SKIPPED) +\] (\d+) tests?\b", re.MULTILINE)
PYTEST = re.compile(r"^[= ]*(\d+ \w+(?:, \d+ \w+)*) in [\d.]+s", re.MULTILINE)
OUTCOMES = ("passed", "failed", "skipped")


def cases_in(entry):
    """The outcomes of one program's cases. A program that failed counts at least one failure, whatever it printed."""
    output = entry.get("stdout") or ""
    cases = Counter()
    for outcome, number in GOOGLETEST.findall(output):
        cases[outcome.lower()] += int(number)
    for summary in PYTEST.findall(output):
        cases.update({outcome: int(number) for number, outcome in map(str.split, summary.split(", "))})
    whole = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}.get(entry["result"], "failed")
    if whole == "failed" or not any(cases[outcome] for outcome in OUTCOMES):
        cases[whole] = max(cases[whole], 1)
    return cases


def cases_of(folder):
    """A build that ran nothing counts as one failure."""
    lines = [line for log in Path(folder).glob("meson-logs/testlog*.json") for line in log.read_text().splitlines()]
    return sum((cases_in(json.loads(line)) for line in lines), Counter()) or Counter(failed=1)


if __name__ == "__main__":
    total = sum(map(cases_of, sys.argv[1:]), Counter())
    print(", ".join(f"{total[outcome]} {outcome}" for outcome in OUTCOMES))
    sys.exit(1 if total["failed"] else 0)
