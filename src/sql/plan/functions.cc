#include "sql/plan/functions.h"

#include <algorithm>

#include "base/text.h"

namespace lakefeed {
namespace {

bool IsAmongWords(std::string_view name, std::string_view words) {
  return std::ranges::contains(SplitText(words, ' '), name);
}

}  // namespace

bool IsAggregateFunction(std::string_view name) {
  return IsAmongWords(
      name,
      "any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last "
      "arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg "
      "bool_and bool_or corr count count_if count_star countif covar_pop covar_samp cume_dist dense_rank entropy favg "
      "fill first first_value fsum group_concat histogram histogram_exact kahan_sum kurtosis kurtosis_pop lag last "
      "last_value lead list listagg mad max max_by mean median min min_by mode nth_value ntile percent_rank product "
      "quantile quantile_cont quantile_disc rank rank_dense regr_avgx regr_avgy regr_count regr_intercept regr_r2 "
      "regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile row_number sem skewness stddev stddev_pop stddev_samp "
      "string_agg sum sum_no_overflow sumkahan var_pop var_samp variance");
}

bool HidesAggregate(std::string_view name) {
  return IsAmongWords(
      name, "geomean geometric_mean json_group_array json_group_object json_group_structure wavg weighted_avg");
}

// DuckDB does not own up to age(), current_localtime() and current_localtimestamp().
bool IsVolatileFunction(std::string_view name) {
  return IsAmongWords(name,
                      "age ago current_catalog current_connection_id current_database current_date current_localtime "
                      "current_localtimestamp current_query current_query_id current_schema current_schemas "
                      "current_transaction_id currval gen_random_uuid get_current_time get_current_timestamp "
                      "in_search_path nextval now pg_conf_load_time pg_postmaster_start_time pg_sleep random setseed "
                      "sleep_ms stats today transaction_timestamp txid_current uuid uuidv4 uuidv7 write_log");
}

bool IsClockWord(std::string_view word) {
  return IsAmongWords(word, "current_date current_time current_timestamp localtime localtimestamp");
}

bool IsUnnestFunction(std::string_view name) {
  return IsAmongWords(name, "generate_subscripts regexp_split_to_table unlist unnest");
}

bool TakesLambda(std::string_view name) {
  return IsAmongWords(name,
                      "apply array_apply array_filter array_reduce array_transform filter list_apply list_filter "
                      "list_reduce list_transform reduce");
}

bool ShowsMembers(std::string_view name) {
  return name.contains("json") || name.contains("variant") ||
         IsAmongWords(name,
                      "|| aggregate array_aggr array_aggregate array_to_string concat concat_ws format hash list_aggr "
                      "list_aggregate list_string_agg printf struct_keys struct_values typeof");
}

bool IsPureTableFunction(std::string_view name) {
  return IsAmongWords(name, "generate_series json_each json_tree range repeat unnest");
}

}  // namespace lakefeed
