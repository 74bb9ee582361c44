#include "base/sealed_json.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/version.h"

namespace lakefeed {
namespace {

std::string ChecksumOf(const Json& body) { return fmt::format("{:016x}", Hash64(DumpJson(body))); }

bool HasFraction(const Json& value) {
  return value.is_structured() ? std::any_of(value.begin(), value.end(), HasFraction) : value.is_number_float();
}

}  // namespace

std::string SealedJson::Seal(const Json& body) const {
  Require(!HasFraction(body), "stored numbers are whole");
  return DumpJson({{"version", version}, {"checksum", ChecksumOf(body)}, {body_key, body}}) + "\n";
}

Json SealedJson::Unseal(std::string_view bytes, std::string_view what) const {
  Json stored = TryParseJson(bytes);
  const Json& stored_version = Member(stored, "version");
  if (!stored_version.is_number_integer()) throw DamagedFile("it is not what lakefeed wrote");
  // A newer version may have another checksum too.
  RequireKnownVersion(what, stored_version, version);
  if (Member(stored, "checksum") != ChecksumOf(Member(stored, body_key))) throw DamagedFile("its checksum is wrong");
  // Seal writes no fractions, and the code that reads the body would silently round one.
  if (HasFraction(stored[body_key])) throw DamagedFile("it holds a number that is not whole");
  return std::move(stored[body_key]);
}

}  // namespace lakefeed
