#include "target/files/file_names.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/json.h"
#include "base/text.h"
#include "target/files/file_encoder.h"

namespace lakefeed::files {
namespace {

// With the UUID, and what a local upload adds, a name stays within 255 bytes.
constexpr size_t kAffixBytesMax = 60;

std::string SuffixOf(const TargetConfig& config) {
  const std::string given = config.files.suffix.value_or("");
  return given.contains('.') ? given : given + std::string(FileEnding(config));
}

std::string NewUuid7(const Runtime& runtime) {
  const uint64_t high = static_cast<uint64_t>(runtime.clock->NowMs()) << 16 | 0x7000 | (runtime.random->Next() & 0xFFF);
  const uint64_t low = uint64_t{2} << 62 | runtime.random->Next() >> 2;
  return FormatUuid(HexDecode(fmt::format("{:016x}{:016x}", high, low)).value_or(""));
}

// `pattern` is the prefix, a slash and the suffix.
std::optional<int64_t> SerialIn(std::string_view name, std::string_view pattern) {
  const size_t slash = pattern.find('/');
  if (slash == std::string_view::npos || name.size() < pattern.size() || !name.starts_with(pattern.substr(0, slash)) ||
      !name.ends_with(pattern.substr(slash + 1)))
    return std::nullopt;
  return ParseInteger(name.substr(slash, name.size() - pattern.size() + 1));
}

}  // namespace

bool MayBeGivenAgain(std::string_view name, const Record& record) {
  return SerialIn(name, record.serial_pattern) >= record.next_serial;
}

void CheckFileNames(const FilesSettings& settings) {
  const auto is_odd = [](char c) { return c == '/' || c == '\\' || c == ':' || static_cast<unsigned char>(c) < ' '; };
  for (const std::string& affix : {settings.prefix.value_or(""), settings.suffix.value_or("")}) {
    if (affix.size() <= kAffixBytesMax && IsUtf8(affix) && std::ranges::none_of(affix, is_odd)) continue;
    throw Error(ErrorKind::kConfig,
                "'{}' cannot be part of a file's name; give at most {} bytes, with no slash or colon", Excerpt(affix),
                kAffixBytesMax);
  }
  if (settings.prefix && (settings.prefix->starts_with('.') || settings.prefix->starts_with('_')))
    throw Error(ErrorKind::kConfig, "readers skip files whose names start with '.' or '_'; give another `prefix`");
}

FileNames::FileNames(const TargetConfig& config, const std::string& pipeline, ObjectStore& data, const Runtime& runtime)
    : pipeline_(pipeline),
      prefix_(config.files.prefix.value_or(fmt::format("part-{}-", PathName(pipeline)))),
      suffix_(SuffixOf(config)),
      is_serial_(config.files.is_serial.value_or(false)),
      data_(data),
      runtime_(runtime) {}

void FileNames::Resume(const Record& record) {
  next_serial_ = is_serial_ && record.serial_pattern == Pattern() ? std::optional(record.next_serial) : std::nullopt;
}

void FileNames::StoreIn(Record& record) const {
  if (!next_serial_) return;
  record.serial_pattern = Pattern();
  record.next_serial = *next_serial_;
}

std::string FileNames::Next() {
  if (!is_serial_) return prefix_ + NewUuid7(runtime_) + suffix_;
  const int64_t serial = next_serial_ ? *next_serial_ : FirstFreeSerial();
  next_serial_ = serial + 1;
  return fmt::format("{}{:06}{}", prefix_, serial, suffix_);
}

int64_t FileNames::FirstFreeSerial() {
  const std::string claim = fmt::format("{}/serial-{:016x}.json", kProgressFolder, Hash64(Pattern()));
  if (!CreateObject(data_, claim, DumpJson({{"version", kVersion}, {"pipeline", pipeline_}}))) {
    throw Error(ErrorKind::kConfig,
                "another pipeline numbers its files in {} with the same prefix and suffix; give another `prefix`, or "
                "if that pipeline is gone, delete {}",
                data_.root().ToString(), data_.Describe(claim));
  }
  int64_t first = 0;
  data_.List({.keys_only = true}, [&](const ObjectInfo& object) {
    const auto serial = SerialIn(BaseName(object.key), Pattern());
    if (serial && *serial < INT64_MAX / 2) first = std::max(first, *serial + 1);
  });
  return first;
}

}  // namespace lakefeed::files
