"""The cases that broke other tools, from ../shared/cases.md. Each names the test that holds it."""

import gzip
import re

import pytest

from support import ROOT, SHARED
from support.files import Folder
from support.forms import Lake

CASES = SHARED.parent / "cases.md"
# By some words that only that case has.
HELD_BY = {
    "200,000 times": "e2e/input/test_inference.py::test_surprise_on_the_last_line",
    '"n/a"': "e2e/input/test_inference.py::test_first_batch",
    "is committed as an integer": "e2e/input/test_inference.py::test_value_that_does_not_fit_is_rescued",
    "9007199254740993": "e2e/input/test_inference.py::test_first_batch",
    "18446744073709551615": "e2e/input/test_inference.py::test_first_batch",
    "last line of a 100 MB file": "e2e/input/test_inference.py::test_new_key_on_the_last_line_of_100_mb",
    '"b":[],"c":{}': "e2e/input/test_inference.py::test_fields_wait_until_they_have_a_type",
    "userId": "e2e/input/test_inference.py::test_keys_match_in_any_case_and_the_last_wins",
    "four columns in every target": "e2e/input/test_cases.py::test_awkward_names_are_four_columns_in_every_target",
    '[1,"a",{"k":2}]': "e2e/input/test_inference.py::test_first_batch",
    "byte-order mark": "e2e/input/test_formats.py::test_json_forms",
    "ud83d": "e2e/input/test_inference.py::test_first_batch",
    "America/New_York": "e2e/tables/test_delta.py::test_time_partitions_are_generated_columns_in_utc",
    "wrong checksum": "e2e/input/test_bad_records.py::test_wrong_gzip_checksum",
    "really gzip": "e2e/input/test_cases.py::test_compression_goes_by_the_bytes_and_not_the_name",
    "quoted line break": "e2e/input/test_formats.py::test_csv_line_break_in_quotes_where_threads_part",
    "007;1,50": "e2e/input/test_cases.py::test_leading_zeros_beside_a_decimal_comma",
    "50 files share one time": "e2e/input/test_folders.py::test_files_are_found_whatever_their_names_and_times",
    "records: Records": "e2e/input/test_cases.py::test_records_inside_a_document",
    "customers.csv": "e2e/input/test_folders.py::test_overwritten_file",
    "restores a version": "faults/test_guarantees.py::test_restore_past_our_last_commit_stops_the_run",
    "infinity and NaN": "e2e/tables/test_delta.py::test_infinity_and_nan_are_found_by_filters",
    "decimal(38,9)": "e2e/tables/test_delta.py::test_long_values_stay_within_their_bounds",
    "Partition values": "e2e/tables/test_delta.py::test_partition_values_come_back_as_written",
    "its reply is lost": "faults/test_guarantees.py::test_each_commit_lands_and_its_reply_is_lost",
    "answers 504": "e2e/stores/test_catalogs.py::test_catalog_applies_each_commit_and_does_not_say_so",
    "expires all our snapshots": "faults/test_guarantees.py::test_another_engine_maintains_the_table_between_batches",
    "every unreferenced object": "faults/test_guarantees.py::test_another_engine_maintains_the_table_between_batches",
    "next snapshot has expired": "e2e/tables/test_table_sources.py::test_cleaned_history_stops_the_run_with_a_way_out",
    "completes after a later one": "e2e/tables/test_table_sources.py::test_a_slow_hudi_writer_is_delivered_once",
    "into the archive": "faults/test_guarantees.py::test_another_engine_maintains_the_table_between_batches",
    "cleaned before they were read": (
        "e2e/tables/test_table_sources.py::test_cleaned_history_stops_the_run_with_a_way_out"
    ),
    "keys as Hudi spells them": "interop/check_spark_hudi.py::test_keys_and_partitions_are_spelt_as_hudi_spells_them",
    "<SRC_9>": "e2e/sql/test_sql.py::test_semicolons_and_placeholders_in_strings_and_comments",
    "a row that vanishes": "e2e/sql/test_sql.py::test_no_rescued_value_is_lost_unseen",
    "deleted at ordering 9": "e2e/targets/test_upserts.py::test_a_late_row_stays_deleted",
    "added by a snapshot that has expired": (
        "e2e/relocate/test_relocate.py::test_iceberg_keeps_refs_statistics_unknown_fields_and_files_of_expired_snapshots"
    ),
    "the new size is recorded": "e2e/relocate/test_relocate.py::test_iceberg_deletes_still_apply",
    "only the prefix changes": "e2e/relocate/test_relocate.py::test_one_place_under_other_names_in_a_bucket",
    "refused as the same place": "e2e/relocate/test_relocate.py::test_one_place_under_other_names_in_a_bucket",
}


@pytest.mark.skipif(not CASES.exists(), reason="../shared/cases.md is absent")
def test_every_case_has_its_test():
    rows = [line for line in CASES.read_text().splitlines() if re.match(r"\| [a-z]", line)]
    assert [row for row in rows if sum(words in row for words in HELD_BY) != 1] == []
    for test in HELD_BY.values():
        file, name = test.split("::")
        assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(), test


@pytest.mark.parametrize("form", ["delta", "iceberg-2", "hudi", "parquet", "json"])
def test_awkward_names_are_four_columns_in_every_target(pipe, form):
    record = {"a b": 1, "a_b": 2, "a.b": 3, "": 4}
    lake = Lake(pipe, "delta" if form in ("parquet", "json") else form)
    if form in ("parquet", "json"):
        pipe.configure(target={"format": form})
    lake.load(record)
    folder = Folder(pipe)
    (row,) = folder.rows_in(*folder.visible()) if form in ("parquet", "json") else lake.rows()
    assert list(row.values()) == [1, 2, 3, 4] and row["a_b"] == 2


def test_compression_goes_by_the_bytes_and_not_the_name(pipe):
    pipe.put("a.json", gzip.compress(b'{"id":0}\n'))
    pipe.put("b.gz", '{"id":1}\n')
    pipe.run()
    assert pipe.ids() == [0, 1]


def test_leading_zeros_beside_a_decimal_comma(pipe):
    assert pipe.load("id;price\n007;1,50\n", name="a.csv") == [{"id": "007", "price": 1.5}]


def test_records_inside_a_document(pipe):
    assert pipe.load('{"Records":[{"n":1},{"n":2}]}', records="Records") == [{"n": 1}, {"n": 2}]
