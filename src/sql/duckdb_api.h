#pragma once

// The part of DuckDB's stable C interface that we call. Its package comes without the header.

#include <cstdint>
#include <memory>

struct ArrowArray;
struct ArrowSchema;

namespace lakefeed::duck {

// All are opaque.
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

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void duckdb_free(void* memory);

State duckdb_create_config(Config** out);
State duckdb_set_config(Config* config, const char* name, const char* value);
void duckdb_destroy_config(Config** config);
State duckdb_open_ext(const char* path, Database** out, Config* config, char** error);
void duckdb_close(Database** database);
State duckdb_connect(Database* database, Connection** out);
void duckdb_disconnect(Connection** connection);
void duckdb_interrupt(Connection* connection);

Index duckdb_extract_statements(Connection* connection, const char* sql, Extracted** out);
const char* duckdb_extract_statements_error(Extracted* statements);
void duckdb_destroy_extracted(Extracted** statements);
State duckdb_prepare_extracted_statement(Connection* connection, Extracted* statements, Index index, Prepared** out);
const char* duckdb_prepare_error(Prepared* statement);
Index duckdb_prepared_statement_column_count(Prepared* statement);
LogicalType* duckdb_prepared_statement_column_logical_type(Prepared* statement, Index column);
const char* duckdb_prepared_statement_column_name(Prepared* statement, Index column);
void duckdb_destroy_prepare(Prepared** statement);
State duckdb_execute_prepared(Prepared* statement, Result* out);
State duckdb_execute_prepared_streaming(Prepared* statement, Result* out);

const char* duckdb_result_error(Result* result);
void duckdb_destroy_result(Result* result);
Index duckdb_column_count(Result* result);
const char* duckdb_column_name(Result* result, Index column);
LogicalType* duckdb_column_logical_type(Result* result, Index column);
Chunk* duckdb_fetch_chunk(Result result);

LogicalType* duckdb_create_logical_type(TypeId id);
LogicalType* duckdb_create_decimal_type(uint8_t width, uint8_t scale);
LogicalType* duckdb_create_list_type(LogicalType* element);
LogicalType* duckdb_create_map_type(LogicalType* key, LogicalType* value);
LogicalType* duckdb_create_struct_type(LogicalType** types, const char** names, Index count);
void duckdb_destroy_logical_type(LogicalType** type);
TypeId duckdb_get_type_id(LogicalType* type);
char* duckdb_logical_type_get_alias(LogicalType* type);
uint8_t duckdb_decimal_width(LogicalType* type);
uint8_t duckdb_decimal_scale(LogicalType* type);
LogicalType* duckdb_list_type_child_type(LogicalType* type);
LogicalType* duckdb_array_type_child_type(LogicalType* type);
LogicalType* duckdb_map_type_key_type(LogicalType* type);
LogicalType* duckdb_map_type_value_type(LogicalType* type);
Index duckdb_struct_type_child_count(LogicalType* type);
char* duckdb_struct_type_child_name(LogicalType* type, Index index);
LogicalType* duckdb_struct_type_child_type(LogicalType* type, Index index);

void duckdb_destroy_data_chunk(Chunk** chunk);
void duckdb_data_chunk_set_size(Chunk* chunk, Index rows);
Index duckdb_data_chunk_get_size(Chunk* chunk);
Index duckdb_data_chunk_get_column_count(Chunk* chunk);
LogicalType* duckdb_vector_get_column_type(Vector* vector);
void* duckdb_vector_get_data(Vector* vector);
Vector* duckdb_data_chunk_get_vector(Chunk* chunk, Index column);
void duckdb_vector_reference_vector(Vector* to, Vector* from);
int64_t duckdb_get_int64(Value* value);
void duckdb_destroy_value(Value** value);

const char* duckdb_error_data_message(ErrorData* error);
bool duckdb_error_data_has_error(ErrorData* error);
void duckdb_destroy_error_data(ErrorData** error);
void duckdb_connection_get_arrow_options(Connection* connection, ArrowOptions** out);
void duckdb_destroy_arrow_options(ArrowOptions** options);
ErrorData* duckdb_to_arrow_schema(ArrowOptions* options, LogicalType** types, const char** names, Index count,
                                  ArrowSchema* out);
ErrorData* duckdb_data_chunk_to_arrow(ArrowOptions* options, Chunk* chunk, ArrowArray* out);
ErrorData* duckdb_schema_from_arrow(Connection* connection, ArrowSchema* schema, ConvertedSchema** out);
ErrorData* duckdb_data_chunk_from_arrow(Connection* connection, ArrowArray* array, ConvertedSchema* schema,
                                        Chunk** out);
void duckdb_destroy_arrow_converted_schema(ConvertedSchema** schema);

ScalarFunction* duckdb_create_scalar_function();
void duckdb_destroy_scalar_function(ScalarFunction** function);
void duckdb_scalar_function_set_name(ScalarFunction* function, const char* name);
void duckdb_scalar_function_set_varargs(ScalarFunction* function, LogicalType* type);
void duckdb_scalar_function_set_return_type(ScalarFunction* function, LogicalType* type);
void duckdb_scalar_function_set_special_handling(ScalarFunction* function);
void duckdb_scalar_function_set_volatile(ScalarFunction* function);
void duckdb_scalar_function_set_extra_info(ScalarFunction* function, void* data, void (*destroy)(void*));
void duckdb_scalar_function_set_function(ScalarFunction* function, void (*call)(FunctionInfo*, Chunk*, Vector*));
State duckdb_register_scalar_function(Connection* connection, ScalarFunction* function);
void* duckdb_scalar_function_get_extra_info(FunctionInfo* info);
void duckdb_scalar_function_set_error(FunctionInfo* info, const char* message);

TableFunction* duckdb_create_table_function();
void duckdb_destroy_table_function(TableFunction** function);
void duckdb_table_function_set_name(TableFunction* function, const char* name);
void duckdb_table_function_add_parameter(TableFunction* function, LogicalType* type);
void duckdb_table_function_set_extra_info(TableFunction* function, void* data, void (*destroy)(void*));
void duckdb_table_function_set_bind(TableFunction* function, void (*bind)(BindInfo*));
void duckdb_table_function_set_init(TableFunction* function, void (*init)(InitInfo*));
void duckdb_table_function_set_local_init(TableFunction* function, void (*init)(InitInfo*));
void duckdb_table_function_set_function(TableFunction* function, void (*produce)(FunctionInfo*, Chunk*));
void duckdb_table_function_supports_projection_pushdown(TableFunction* function, bool supports);
State duckdb_register_table_function(Connection* connection, TableFunction* function);

void* duckdb_bind_get_extra_info(BindInfo* info);
Value* duckdb_bind_get_parameter(BindInfo* info, Index index);
void duckdb_bind_add_result_column(BindInfo* info, const char* name, LogicalType* type);
void duckdb_bind_set_bind_data(BindInfo* info, void* data, void (*destroy)(void*));
void duckdb_bind_set_cardinality(BindInfo* info, Index rows, bool is_exact);
void duckdb_bind_set_error(BindInfo* info, const char* message);
void* duckdb_init_get_extra_info(InitInfo* info);
void* duckdb_init_get_bind_data(InitInfo* info);
Index duckdb_init_get_column_count(InitInfo* info);
Index duckdb_init_get_column_index(InitInfo* info, Index column);
void duckdb_init_set_init_data(InitInfo* info, void* data, void (*destroy)(void*));
void duckdb_init_set_max_threads(InitInfo* info, Index threads);
void duckdb_init_set_error(InitInfo* info, const char* message);
void* duckdb_function_get_extra_info(FunctionInfo* info);
void* duckdb_function_get_init_data(FunctionInfo* info);
void* duckdb_function_get_local_init_data(FunctionInfo* info);
void duckdb_function_set_error(FunctionInfo* info, const char* message);
}
// NOLINTEND(readability-identifier-naming)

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
