#include "table/iceberg/avro_layout.h"

#include "base/error.h"

namespace lakefeed::iceberg {

void ReadSlot(AvroDecoder& decoder, const AvroType& field, const Slot& slot) {
  if (slot.index() == 0) return decoder.Skip(field);
  Scalar value = decoder.Read(field);
  if (IsNull(value)) return;
  const auto store = [&]<typename T>(T read) {
    if (auto* const plain = std::get_if<T*>(&slot)) {
      **plain = std::move(read);
    } else if (auto* const optional = std::get_if<std::optional<T>*>(&slot)) {
      **optional = std::move(read);
    } else {
      throw DamagedFile("its field '{}' has the wrong type", field.field_name);
    }
  };
  if (const auto* const integer = std::get_if<Int128>(&value)) return store(static_cast<int64_t>(*integer));
  if (auto* const bytes = std::get_if<std::string>(&value)) return store(std::move(*bytes));
  throw DamagedFile("its field '{}' has the wrong type", field.field_name);
}

void WriteSlot(AvroEncoder& encoder, const AvroType& field, const Slot& slot) {
  Scalar value;
  if (auto* const* integer = std::get_if<int64_t*>(&slot)) value = Int128{**integer};
  if (auto* const* bytes = std::get_if<std::string*>(&slot)) value = **bytes;
  if (auto* const* integer = std::get_if<std::optional<int64_t>*>(&slot)) {
    if (const std::optional<int64_t>& held = **integer) value = Int128{*held};
  }
  if (auto* const* bytes = std::get_if<std::optional<std::string>*>(&slot)) {
    if (const std::optional<std::string>& held = **bytes) value = *held;
  }
  encoder.Write(field, value);
}

}  // namespace lakefeed::iceberg
