#include "storage/numbered_log.h"

#include "base/text.h"
#include "base/units.h"

namespace lakefeed {

std::string NumberedLog::KeyOf(int64_t number) const {
  return fmt::format("{}{:0{}}{}", naming_.folder, number, naming_.digits, naming_.suffix);
}

void NumberedLog::List() {
  std::set<int64_t> numbers;
  std::vector<std::string> other_keys;
  const ListOptions one_level{.folder = naming_.folder, .on_folder = [](const std::string&) {}, .keys_only = true};
  store_->List(one_level, [&](ObjectInfo object) {
    const auto number = ParseInteger(BaseName(object.key).substr(0, naming_.digits));
    if (number && object.key == KeyOf(*number)) {
      numbers.insert(*number);
    } else {
      other_keys.push_back(std::move(object.key));
    }
  });
  numbers_ = std::move(numbers);
  other_keys_ = std::move(other_keys);
}

std::optional<NumberedLog::Entry> NumberedLog::ReadNewest(int64_t known) {
  constexpr int kRacesMax = 100;
  for (int race = 0; race < kRacesMax; ++race) {
    List();
    if (highest() < 0 || highest() == known) return std::nullopt;
    // A live writer may have gone on since the listing, and deleted this entry.
    if (auto bytes = store_->Get(KeyOf(highest()))) return Entry{highest(), std::move(*bytes)};
  }
  throw Error(ErrorKind::kUnavailable, "cannot read {}: it keeps changing; try again later",
              store_->Describe(naming_.folder));
}

bool NumberedLog::Append(int64_t number, std::string_view bytes) {
  if (!CreateObject(*store_, KeyOf(number), bytes)) return false;
  numbers_.insert(number);
  return true;
}

std::vector<std::string> NumberedLog::TakeOldKeys(int64_t newest, int64_t kept) {
  std::vector<std::string> keys;
  while (!numbers_.empty() && *numbers_.begin() <= newest - kept)
    keys.push_back(KeyOf(numbers_.extract(numbers_.begin()).value()));
  return keys;
}

}  // namespace lakefeed
