#pragma once

// The part of DuckDB's stable C interface that we call. Its package comes without the header.

#include <atomic>
#include <cstdint>
#include <memory>

struct ArrowArray;
struct ArrowSchema;

namespace lakefeed::duck {

// DuckDB's handles, which are all opaque.
struct ArrowOptions;
struct BindInfo;
struct Chunk;
struct Config;
struct Connection;
struct ConvertedSchema;
struct Database;
struct ErrorData;
struct Extracted;
struct FunctionInfo;
struct InitInfo;
struct LogicalType;
struct Prepared;
struct ScalarFunction;
struct TableFunction;
struct Value;
struct Vector;

// The layout of duckdb_result, which the caller allocates and only DuckDB reads.
struct Result {
  uint64_t unused_counts[3];
  void* unused_pointers[2];
  void* internal;
};

using Index = uint64_t;
using State = int;
inline constexpr State kSuccess = 0;
inline constexpr int64_t kChunkRowsMax = 2048;

enum class TypeId : int {  // NOLINT(performance-enum-size): as in C
  kBoolean = 1,
  kTinyint = 2,
  kSmallint = 3,
  kInteger = 4,
  kBigint = 5,
  kUTinyint = 6,
  kUSmallint = 7,
  kUInteger = 8,
  kUBigint = 9,
  kFloat = 10,
  kDouble = 11,
  kTimestamp = 12,
  kDate = 13,
  kTime = 14,
  kHugeint = 16,
  kVarchar = 17,
  kBlob = 18,
  kDecimal = 19,
  kTimestampS = 20,
  kTimestampMs = 21,
  kTimestampNs = 22,
  kList = 24,
  kStruct = 25,
  kMap = 26,
  kUuid = 27,
  kTimestampTz = 31,
  kArray = 33,
  kAny = 34,
  kNull = 36,
};

// The address of a function in DuckDB's library, which the first call loads. Linked in, the library would slow the
// start of every run without SQL. Throws kConfig if it cannot be loaded.
void* AddressOf(const char* function);

// Stands for a function of DuckDB's, and is called like it. The address is looked up at the first call. Thread-safe.
template <typename Signature>
class Function {
 public:
  constexpr explicit Function(const char* name) : name_(name) {}
  operator Signature*() {
    if (address_ == nullptr) address_ = reinterpret_cast<Signature*>(AddressOf(name_));
    return address_;
  }

 private:
  const char* name_;
  std::atomic<Signature*> address_ = nullptr;
};

// NOLINTBEGIN(readability-identifier-naming)
inline Function<void(void* memory)> duckdb_free("duckdb_free");

inline Function<State(Config** out)> duckdb_create_config("duckdb_create_config");
inline Function<State(Config* config, const char* name, const char* value)> duckdb_set_config("duckdb_set_config");
inline Function<void(Config** config)> duckdb_destroy_config("duckdb_destroy_config");
inline Function<State(const char* path, Database** out, Config* config, char** error)> duckdb_open_ext(
    "duckdb_open_ext");
inline Function<void(Database** database)> duckdb_close("duckdb_close");
inline Function<State(Database* database, Connection** out)> duckdb_connect("duckdb_connect");
inline Function<void(Connection** connection)> duckdb_disconnect("duckdb_disconnect");
inline Function<void(Connection* connection)> duckdb_interrupt("duckdb_interrupt");

inline Function<Index(Connection* connection, const char* sql, Extracted** out)> duckdb_extract_statements(
    "duckdb_extract_statements");
inline Function<const char*(Extracted* statements)> duckdb_extract_statements_error("duckdb_extract_statements_error");
inline Function<void(Extracted** statements)> duckdb_destroy_extracted("duckdb_destroy_extracted");
inline Function<State(Connection* connection, Extracted* statements, Index index, Prepared** out)>
    duckdb_prepare_extracted_statement("duckdb_prepare_extracted_statement");
inline Function<const char*(Prepared* statement)> duckdb_prepare_error("duckdb_prepare_error");
inline Function<Index(Prepared* statement)> duckdb_prepared_statement_column_count(
    "duckdb_prepared_statement_column_count");
inline Function<LogicalType*(Prepared* statement, Index column)> duckdb_prepared_statement_column_logical_type(
    "duckdb_prepared_statement_column_logical_type");
inline Function<const char*(Prepared* statement, Index column)> duckdb_prepared_statement_column_name(
    "duckdb_prepared_statement_column_name");
inline Function<void(Prepared** statement)> duckdb_destroy_prepare("duckdb_destroy_prepare");
inline Function<State(Prepared* statement, Result* out)> duckdb_execute_prepared("duckdb_execute_prepared");
inline Function<State(Prepared* statement, Result* out)> duckdb_execute_prepared_streaming(
    "duckdb_execute_prepared_streaming");

inline Function<const char*(Result* result)> duckdb_result_error("duckdb_result_error");
inline Function<void(Result* result)> duckdb_destroy_result("duckdb_destroy_result");
inline Function<Index(Result* result)> duckdb_column_count("duckdb_column_count");
inline Function<const char*(Result* result, Index column)> duckdb_column_name("duckdb_column_name");
inline Function<LogicalType*(Result* result, Index column)> duckdb_column_logical_type("duckdb_column_logical_type");
inline Function<Chunk*(Result result)> duckdb_fetch_chunk("duckdb_fetch_chunk");

inline Function<LogicalType*(TypeId id)> duckdb_create_logical_type("duckdb_create_logical_type");
inline Function<LogicalType*(uint8_t width, uint8_t scale)> duckdb_create_decimal_type("duckdb_create_decimal_type");
inline Function<LogicalType*(LogicalType* element)> duckdb_create_list_type("duckdb_create_list_type");
inline Function<LogicalType*(LogicalType* key, LogicalType* value)> duckdb_create_map_type("duckdb_create_map_type");
inline Function<LogicalType*(LogicalType** types, const char** names, Index count)> duckdb_create_struct_type(
    "duckdb_create_struct_type");
inline Function<void(LogicalType** type)> duckdb_destroy_logical_type("duckdb_destroy_logical_type");
inline Function<TypeId(LogicalType* type)> duckdb_get_type_id("duckdb_get_type_id");
inline Function<char*(LogicalType* type)> duckdb_logical_type_get_alias("duckdb_logical_type_get_alias");
inline Function<uint8_t(LogicalType* type)> duckdb_decimal_width("duckdb_decimal_width");
inline Function<uint8_t(LogicalType* type)> duckdb_decimal_scale("duckdb_decimal_scale");
inline Function<LogicalType*(LogicalType* type)> duckdb_list_type_child_type("duckdb_list_type_child_type");
inline Function<LogicalType*(LogicalType* type)> duckdb_array_type_child_type("duckdb_array_type_child_type");
inline Function<LogicalType*(LogicalType* type)> duckdb_map_type_key_type("duckdb_map_type_key_type");
inline Function<LogicalType*(LogicalType* type)> duckdb_map_type_value_type("duckdb_map_type_value_type");
inline Function<Index(LogicalType* type)> duckdb_struct_type_child_count("duckdb_struct_type_child_count");
inline Function<char*(LogicalType* type, Index index)> duckdb_struct_type_child_name("duckdb_struct_type_child_name");
inline Function<LogicalType*(LogicalType* type, Index index)> duckdb_struct_type_child_type(
    "duckdb_struct_type_child_type");

inline Function<void(Chunk** chunk)> duckdb_destroy_data_chunk("duckdb_destroy_data_chunk");
inline Function<void(Chunk* chunk, Index rows)> duckdb_data_chunk_set_size("duckdb_data_chunk_set_size");
inline Function<Index(Chunk* chunk)> duckdb_data_chunk_get_size("duckdb_data_chunk_get_size");
inline Function<Index(Chunk* chunk)> duckdb_data_chunk_get_column_count("duckdb_data_chunk_get_column_count");
inline Function<LogicalType*(Vector* vector)> duckdb_vector_get_column_type("duckdb_vector_get_column_type");
inline Function<void*(Vector* vector)> duckdb_vector_get_data("duckdb_vector_get_data");
inline Function<Vector*(Chunk* chunk, Index column)> duckdb_data_chunk_get_vector("duckdb_data_chunk_get_vector");
inline Function<void(Vector* to, Vector* from)> duckdb_vector_reference_vector("duckdb_vector_reference_vector");
inline Function<int64_t(Value* value)> duckdb_get_int64("duckdb_get_int64");
inline Function<void(Value** value)> duckdb_destroy_value("duckdb_destroy_value");

inline Function<const char*(ErrorData* error)> duckdb_error_data_message("duckdb_error_data_message");
inline Function<bool(ErrorData* error)> duckdb_error_data_has_error("duckdb_error_data_has_error");
inline Function<void(ErrorData** error)> duckdb_destroy_error_data("duckdb_destroy_error_data");
inline Function<void(Connection* connection, ArrowOptions** out)> duckdb_connection_get_arrow_options(
    "duckdb_connection_get_arrow_options");
inline Function<void(ArrowOptions** options)> duckdb_destroy_arrow_options("duckdb_destroy_arrow_options");
inline Function<ErrorData*(ArrowOptions* options, LogicalType** types, const char** names, Index count,
                           ArrowSchema* out)>
    duckdb_to_arrow_schema("duckdb_to_arrow_schema");
inline Function<ErrorData*(ArrowOptions* options, Chunk* chunk, ArrowArray* out)> duckdb_data_chunk_to_arrow(
    "duckdb_data_chunk_to_arrow");
inline Function<ErrorData*(Connection* connection, ArrowSchema* schema, ConvertedSchema** out)>
    duckdb_schema_from_arrow("duckdb_schema_from_arrow");
inline Function<ErrorData*(Connection* connection, ArrowArray* array, ConvertedSchema* schema, Chunk** out)>
    duckdb_data_chunk_from_arrow("duckdb_data_chunk_from_arrow");
inline Function<void(ConvertedSchema** schema)> duckdb_destroy_arrow_converted_schema(
    "duckdb_destroy_arrow_converted_schema");

inline Function<ScalarFunction*()> duckdb_create_scalar_function("duckdb_create_scalar_function");
inline Function<void(ScalarFunction** function)> duckdb_destroy_scalar_function("duckdb_destroy_scalar_function");
inline Function<void(ScalarFunction* function, const char* name)> duckdb_scalar_function_set_name(
    "duckdb_scalar_function_set_name");
inline Function<void(ScalarFunction* function, LogicalType* type)> duckdb_scalar_function_set_varargs(
    "duckdb_scalar_function_set_varargs");
inline Function<void(ScalarFunction* function, LogicalType* type)> duckdb_scalar_function_set_return_type(
    "duckdb_scalar_function_set_return_type");
inline Function<void(ScalarFunction* function)> duckdb_scalar_function_set_special_handling(
    "duckdb_scalar_function_set_special_handling");
inline Function<void(ScalarFunction* function)> duckdb_scalar_function_set_volatile(
    "duckdb_scalar_function_set_volatile");
inline Function<void(ScalarFunction* function, void* data, void (*destroy)(void*))>
    duckdb_scalar_function_set_extra_info("duckdb_scalar_function_set_extra_info");
inline Function<void(ScalarFunction* function, void (*call)(FunctionInfo*, Chunk*, Vector*))>
    duckdb_scalar_function_set_function("duckdb_scalar_function_set_function");
inline Function<State(Connection* connection, ScalarFunction* function)> duckdb_register_scalar_function(
    "duckdb_register_scalar_function");
inline Function<void*(FunctionInfo* info)> duckdb_scalar_function_get_extra_info(
    "duckdb_scalar_function_get_extra_info");
inline Function<void(FunctionInfo* info, const char* message)> duckdb_scalar_function_set_error(
    "duckdb_scalar_function_set_error");

inline Function<TableFunction*()> duckdb_create_table_function("duckdb_create_table_function");
inline Function<void(TableFunction** function)> duckdb_destroy_table_function("duckdb_destroy_table_function");
inline Function<void(TableFunction* function, const char* name)> duckdb_table_function_set_name(
    "duckdb_table_function_set_name");
inline Function<void(TableFunction* function, LogicalType* type)> duckdb_table_function_add_parameter(
    "duckdb_table_function_add_parameter");
inline Function<void(TableFunction* function, void* data, void (*destroy)(void*))> duckdb_table_function_set_extra_info(
    "duckdb_table_function_set_extra_info");
inline Function<void(TableFunction* function, void (*bind)(BindInfo*))> duckdb_table_function_set_bind(
    "duckdb_table_function_set_bind");
inline Function<void(TableFunction* function, void (*init)(InitInfo*))> duckdb_table_function_set_init(
    "duckdb_table_function_set_init");
inline Function<void(TableFunction* function, void (*init)(InitInfo*))> duckdb_table_function_set_local_init(
    "duckdb_table_function_set_local_init");
inline Function<void(TableFunction* function, void (*produce)(FunctionInfo*, Chunk*))>
    duckdb_table_function_set_function("duckdb_table_function_set_function");
inline Function<void(TableFunction* function, bool supports)> duckdb_table_function_supports_projection_pushdown(
    "duckdb_table_function_supports_projection_pushdown");
inline Function<State(Connection* connection, TableFunction* function)> duckdb_register_table_function(
    "duckdb_register_table_function");

inline Function<void*(BindInfo* info)> duckdb_bind_get_extra_info("duckdb_bind_get_extra_info");
inline Function<Value*(BindInfo* info, Index index)> duckdb_bind_get_parameter("duckdb_bind_get_parameter");
inline Function<void(BindInfo* info, const char* name, LogicalType* type)> duckdb_bind_add_result_column(
    "duckdb_bind_add_result_column");
inline Function<void(BindInfo* info, void* data, void (*destroy)(void*))> duckdb_bind_set_bind_data(
    "duckdb_bind_set_bind_data");
inline Function<void(BindInfo* info, Index rows, bool is_exact)> duckdb_bind_set_cardinality(
    "duckdb_bind_set_cardinality");
inline Function<void(BindInfo* info, const char* message)> duckdb_bind_set_error("duckdb_bind_set_error");
inline Function<void*(InitInfo* info)> duckdb_init_get_extra_info("duckdb_init_get_extra_info");
inline Function<void*(InitInfo* info)> duckdb_init_get_bind_data("duckdb_init_get_bind_data");
inline Function<Index(InitInfo* info)> duckdb_init_get_column_count("duckdb_init_get_column_count");
inline Function<Index(InitInfo* info, Index column)> duckdb_init_get_column_index("duckdb_init_get_column_index");
inline Function<void(InitInfo* info, void* data, void (*destroy)(void*))> duckdb_init_set_init_data(
    "duckdb_init_set_init_data");
inline Function<void(InitInfo* info, Index threads)> duckdb_init_set_max_threads("duckdb_init_set_max_threads");
inline Function<void(InitInfo* info, const char* message)> duckdb_init_set_error("duckdb_init_set_error");
inline Function<void*(FunctionInfo* info)> duckdb_function_get_extra_info("duckdb_function_get_extra_info");
inline Function<void*(FunctionInfo* info)> duckdb_function_get_init_data("duckdb_function_get_init_data");
inline Function<void*(FunctionInfo* info)> duckdb_function_get_local_init_data("duckdb_function_get_local_init_data");
inline Function<void(FunctionInfo* info, const char* message)> duckdb_function_set_error("duckdb_function_set_error");
// NOLINTEND(readability-identifier-naming)

// The deleter of Owned: frees each kind of handle with DuckDB's function for it.
struct Destroy {
  void operator()(char* text) const { duckdb_free(text); }
  void operator()(ArrowOptions* options) const { duckdb_destroy_arrow_options(&options); }
  void operator()(Chunk* chunk) const { duckdb_destroy_data_chunk(&chunk); }
  void operator()(Config* config) const { duckdb_destroy_config(&config); }
  void operator()(Connection* connection) const { duckdb_disconnect(&connection); }
  void operator()(ConvertedSchema* schema) const { duckdb_destroy_arrow_converted_schema(&schema); }
  void operator()(Database* database) const { duckdb_close(&database); }
  void operator()(ErrorData* error) const { duckdb_destroy_error_data(&error); }
  void operator()(Extracted* statements) const { duckdb_destroy_extracted(&statements); }
  void operator()(LogicalType* type) const { duckdb_destroy_logical_type(&type); }
  void operator()(Prepared* statement) const { duckdb_destroy_prepare(&statement); }
  void operator()(ScalarFunction* function) const { duckdb_destroy_scalar_function(&function); }
  void operator()(TableFunction* function) const { duckdb_destroy_table_function(&function); }
  void operator()(Value* value) const { duckdb_destroy_value(&value); }
};

template <typename T>
using Owned = std::unique_ptr<T, Destroy>;

}  // namespace lakefeed::duck
