#include "source/source.h"

namespace lakefeed {

std::string BadRecord::Place() const { return line ? fmt::format("{}, line {}", file, *line) : file; }

void ResolvingSchema(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kBug) throw;
    throw SchemaFailure(error);
  }
}

void RequireCursorVersion(int stored, int known) {
  if (stored <= known) return;
  throw Error(ErrorKind::kConfig,
              "the stored cursor has format version {}, and this lakefeed reads up to {}; upgrade lakefeed", stored,
              known);
}

}  // namespace lakefeed
