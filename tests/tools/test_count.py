from count import cases_in, cases_of

GOOGLETEST = """[  SKIPPED ] Gpu.Adds (0 ms)
[  PASSED  ] 12 tests.
[  SKIPPED ] 1 test, listed below:
[  SKIPPED ] Gpu.Adds
"""


def test_cases_come_from_googletests_summary():
    assert cases_in({"result": "OK", "stdout": GOOGLETEST}) == {"passed": 12, "skipped": 1}


def test_cases_come_from_pytests_summary():
    entry = {"result": "FAIL", "stdout": "..F\n=== 2 failed, 5 passed in 0.31s ===\n"}
    assert cases_in(entry) == {"passed": 5, "failed": 2}


def test_a_crash_after_a_clean_summary_is_a_failure():
    assert cases_in({"result": "FAIL", "stdout": GOOGLETEST})["failed"] == 1
    assert cases_in({"result": "TIMEOUT"}) == {"failed": 1}


def test_any_other_program_is_one_case():
    assert cases_in({"result": "SKIP", "stdout": "no adapter\n"}) == {"skipped": 1}


def test_a_build_that_ran_nothing_is_a_failure(tmp_path):
    assert cases_of(tmp_path) == {"failed": 1}


def test_every_run_of_a_build_is_counted(tmp_path):
    (tmp_path / "meson-logs").mkdir()
    (tmp_path / "meson-logs/testlog.json").write_text('{"result": "OK"}\n')
    (tmp_path / "meson-logs/testlog-alone.json").write_text('{"result": "FAIL"}\n')
    assert cases_of(tmp_path) == {"passed": 1, "failed": 1}
