# Situations in which loaders and table libraries are known to go wrong. `given` is the input or the event, `then` is
# what lakefeed must do, and `test`, a path below tests/, checks it. test_cases.py fails if that test goes away.

- given: 'A fraction, 1.5, follows 200,000 records whose v is 1'
  then: The column is typed double and ends with the fraction
  test: e2e/input/test_inference.py::test_surprise_on_the_last_line
- given: 'The batch that creates a column has both 1 and "n/a" for it'
  then: Both are stored as strings
  test: e2e/input/test_inference.py::test_first_batch
- given: 1.5 arrives for a column that the table already has as bigint
  then: The value goes to _rescued_data unrounded, and the cell is null
  test: e2e/input/test_inference.py::test_value_that_does_not_fit_is_rescued
- given: One field has 9007199254740993, which no double can hold, and 0.5
  then: A decimal column keeps the two unchanged
  test: e2e/input/test_inference.py::test_first_batch
- given: The largest unsigned 64-bit integer
  then: It is stored in full, as a decimal
  test: e2e/input/test_inference.py::test_first_batch
- given: Only the final record of 100 MB of JSON has some field
  then: The first commit has its column, with null in all earlier rows
  test: e2e/input/test_inference.py::test_new_key_on_the_last_line_of_100_mb
- given: Fields begin as null, [] and {}, and get values in the next batch
  then: No row is held back, and the values decide the types
  test: e2e/input/test_inference.py::test_fields_wait_until_they_have_a_type
- given: Two records spell a key with different capitals
  then: Their values share a column
  test: e2e/input/test_inference.py::test_keys_match_in_any_case_and_the_last_wins
- given: Keys that differ only by a space, an underscore or a dot, and an empty key
  then: No format merges any two of them
  test: e2e/input/test_cases.py::test_awkward_names_are_four_columns_in_every_target
- given: An array mixes a number, a string and an object
  then: Each element is kept as a string of JSON
  test: e2e/input/test_inference.py::test_first_batch
- given: Each member of a gzip file opens with a byte-order mark
  then: The marks stay out of the column names
  test: e2e/input/test_formats.py::test_json_forms
- given: JSON escapes for a surrogate pair, half of one, and NUL
  then: The pair is one character, the half becomes U+FFFD, and NUL does not end the string
  test: e2e/input/test_inference.py::test_first_batch
- given: A timestamp with an offset is loaded on a machine in New York's time zone
  then: Its value and its day partition go by UTC
  test: e2e/tables/test_delta.py::test_time_partitions_are_generated_columns_in_utc
- given: The CRC in a gzip trailer does not match
  then: The file is reported as bad, with the count of its rows that are already in the table
  test: e2e/input/test_bad_records.py::test_wrong_gzip_checksum
- given: The extension of a file misstates whether it is compressed
  then: The content decides
  test: e2e/input/test_cases.py::test_compression_goes_by_the_bytes_and_not_the_name
- given: Two threads divide a CSV file inside a quoted field of several lines
  then: The record stays whole
  test: e2e/input/test_formats.py::test_csv_line_break_in_quotes_where_threads_part
- given: A CSV row with semicolons has 007 and 1,50
  then: The zeros survive in a string, and the comma is read as a decimal point
  test: e2e/input/test_cases.py::test_leading_zeros_beside_a_decimal_comma
- given: New files carry old or equal modification times
  then: None is missed or read twice
  test: e2e/input/test_folders.py::test_files_are_found_whatever_their_names_and_times
- given: The `records` setting names an array inside a document
  then: Each element becomes a row
  test: e2e/input/test_cases.py::test_records_inside_a_document
- given: A loaded file is written again
  then: Equal content is ignored, and different content ends the run with the options listed
  test: e2e/input/test_folders.py::test_overwritten_file

- given: Someone rolls the target back past a commit of the pipeline
  then: lakefeed reports the restore and does not go on
  test: faults/test_guarantees.py::test_restore_past_our_last_commit_stops_the_run
- given: Doubles that are not finite go into a Delta table
  then: The statistics parse as JSON, and hide no row from a filter
  test: e2e/tables/test_delta.py::test_infinity_and_nan_are_found_by_filters
- given: Decimals have more digits than a double
  then: Delta's file statistics enclose every value
  test: e2e/tables/test_delta.py::test_long_values_stay_within_their_bounds
- given: A partition column has spaces, percent signs, slashes, plus signs, accents, "" and null
  then: Other engines read the same values, except that "" turns into null
  test: e2e/tables/test_delta.py::test_partition_values_come_back_as_written
- given: The store accepts a commit, and the connection drops before it answers
  then: The batch is in the table once, with all its data
  test: faults/test_guarantees.py::test_each_commit_lands_and_its_reply_is_lost
- given: A REST catalog reports a gateway timeout for a commit that it made
  then: The batch is in the table once, with all its data
  test: e2e/stores/test_catalogs.py::test_catalog_applies_each_commit_and_does_not_say_so
- given: Snapshot expiry by another writer leaves no Iceberg snapshot of the pipeline
  then: Progress survives, so no input is loaded again
  test: faults/test_guarantees.py::test_another_engine_maintains_the_table_between_batches
- given: Orphan removal sweeps the folder of a table that is in a catalog
  then: Progress survives, so no input is loaded again
  test: faults/test_guarantees.py::test_another_engine_maintains_the_table_between_batches
- given: Hudi's active timeline no longer has any commit of the pipeline
  then: Progress survives, so no input is loaded again
  test: faults/test_guarantees.py::test_another_engine_maintains_the_table_between_batches
- given: An Iceberg source has dropped history that the pipeline still needs
  then: The run ends with an error that gives a way out
  test: e2e/tables/test_table_sources.py::test_cleaned_history_stops_the_run_with_a_way_out
- given: Hudi's cleaner gets to a source's files ahead of the pipeline
  then: Rows are never left out in silence
  test: e2e/tables/test_table_sources.py::test_cleaned_history_stops_the_run_with_a_way_out
- given: Two commits of a Hudi source finish in the opposite order to their instants
  then: The slower one is neither missed nor repeated
  test: e2e/tables/test_table_sources.py::test_a_slow_hudi_writer_is_delivered_once
- given: Parts of a Hudi record key contain its separators, or are blank or null
  then: Spark computes an equal key, and so updates the row that lakefeed wrote
  test: interop/check_spark_hudi.py::test_keys_and_partitions_are_spelt_as_hudi_spells_them

- given: Literals and comments in SQL contain semicolons, or look like source placeholders
  then: They neither split the statement nor get substituted
  test: e2e/sql/test_sql.py::test_semicolons_and_placeholders_in_strings_and_comments
- given: A WHERE clause tests a column whose value did not fit its type
  then: The record counts as bad, and is not just filtered out
  test: e2e/sql/test_sql.py::test_no_rescued_value_is_lost_unseen
- given: An upsert that is older than its key's delete comes in a later batch
  then: The row does not come back
  test: e2e/targets/test_upserts.py::test_a_late_row_stays_deleted

- given: A table to be moved still uses a file from an expired snapshot
  then: The destination gets that file too
  test: e2e/relocate/test_relocate.py::test_iceberg_keeps_refs_statistics_unknown_fields_and_files_of_expired_snapshots
- given: New paths make Iceberg's manifests and position deletes longer or shorter
  then: The metadata that points to them has their present lengths
  test: e2e/relocate/test_relocate.py::test_iceberg_deletes_still_apply
- given: The destination's name extends the source's, which also recurs deeper in its paths
  then: Each path is rewritten at its start and nowhere else
  test: e2e/relocate/test_relocate.py::test_one_place_under_other_names_in_a_bucket
- given: Source and destination differ only by s3 against s3a, and a trailing slash
  then: lakefeed sees that they are one folder, and moves nothing
  test: e2e/relocate/test_relocate.py::test_one_place_under_other_names_in_a_bucket
