#include "compat/arroyo/sink_state.h"

#include <algorithm>

#include "base/error.h"
#include "compat/arroyo/wire.h"

namespace lakefeed::arroyo {
namespace {

// V1's FileCheckpointData.
enum V1State : uint8_t { kEmpty, kNotCreated, kInFlight, kWriterClosed, kUploadCompleted, kV1States };
// V2's InProgressFileState.
enum V2State : uint8_t { kNew, kMultipartStarted, kSingleFileToFinish, kV2States };

IcebergMetadata ReadIcebergMetadata(Bincode& in) {
  IcebergMetadata metadata{.rows = in.Size(), .split_offsets = in.List(&Bincode::Signed)};
  for (int64_t left = in.Size(); left > 0; --left) {
    const int64_t id = in.Signed();
    metadata.columns[id] = {in.Size(), in.Size(), in.Size(), in.Option(&Bincode::Bytes), in.Option(&Bincode::Bytes)};
  }
  return metadata;
}

Multipart ReadMultipart(Bincode& in) { return {in.Text(), in.List(&Bincode::Text)}; }

// Reads a sink's values, taking those of version 0 to be in one layout.
class Decoder {
 public:
  explicit Decoder(Layout layout) : layout_(layout) {}

  // Returns false if the values do not fit the layout.
  bool Decode(const SinkValues& values) {
    return Each(values.recovery, &Decoder::ReadRecovery) && Each(values.pre_commits, &Decoder::ReadPreCommit) &&
           Each(values.commits, &Decoder::ReadCommit);
  }

  size_t bytes_decoded() const { return bytes_decoded_; }
  const std::string& failure() const { return failure_; }

  SinkState Finish() && {
    if (!unmigratable_.empty()) {
      throw Error(ErrorKind::kData,
                  "cannot migrate the sink's state from V1 to V2: {}. Resume the job in Arroyo, stop it with a new "
                  "checkpoint, and import that",
                  unmigratable_);
    }
    const bool is_iceberg = std::ranges::any_of(state_.open_files, HasMetadata<OpenFile>) ||
                            std::ranges::any_of(state_.files_to_commit, HasMetadata<FileToCommit>);
    // V1 stores 0 for a sink that has no Delta version.
    if (is_iceberg || state_.delta_version > 0) state_.writes_table = true;
    return std::move(state_);
  }

 private:
  template <typename File>
  static bool HasMetadata(const File& file) {
    return file.metadata.has_value();
  }

  bool is_local() const { return layout_ == Layout::kLocal || layout_ == Layout::kEarlyLocal; }

  bool Each(const std::vector<StateValue>& values, void (Decoder::*read)(Bincode&, bool is_v2)) {
    for (const StateValue& value : values) {
      if (value.version > 1) {
        throw Error(ErrorKind::kData, "{} has the state version {}, and this lakefeed reads up to 1; upgrade lakefeed",
                    value.where, value.version);
      }
      if (value.version == 0 && !value.bytes.empty()) state_.layout = layout_;
      Bincode in(value.bytes);
      try {
        (this->*read)(in, value.version == 1);
        in.RequireEnd();
      } catch (const DamagedFile& damage) {
        failure_ = fmt::format("{}: {}", value.where, damage.what());
      }
      bytes_decoded_ += value.bytes.size() - in.bytes_left();
      if (!failure_.empty()) return false;
    }
    return true;
  }

  std::optional<IcebergMetadata> ReadV1Metadata(Bincode& in) const {
    return layout_ == Layout::kEarlyV1 || layout_ == Layout::kEarlyLocal ? std::nullopt
                                                                         : in.Option(ReadIcebergMetadata);
  }

  void ReadRecovery(Bincode& in, bool is_v2) {
    if (is_v2) state_.open_files.append_range(in.List(ReadV2File));
    state_.file_index = std::max(state_.file_index, in.Size());
    for (int64_t left = is_v2 ? 0 : in.Size(); left > 0; --left)
      is_local() ? state_.local_files.push_back(ReadLocalFile(in)) : state_.open_files.push_back(MigrateFile(in));
    if (is_v2 || !is_local()) state_.delta_version = std::max(state_.delta_version, in.Signed());
  }

  void ReadPreCommit(Bincode& in, bool is_v2) {
    if (is_v2) return state_.files_to_commit.push_back(ReadV2FileToCommit(in));
    if (is_local()) return state_.local_files.push_back({.temporary = in.Text(), .destination = in.Text()});
    state_.files_to_commit.push_back(MigrateFileToFinish(in));
    state_.writes_table = false;
  }

  void ReadCommit(Bincode& in, bool is_v2) {
    if (is_v2) return state_.files_to_commit.append_range(in.List(ReadV2FileToCommit));
    if (in.bytes_left() == 0 || is_local()) return;
    for (int64_t left = in.Size(); left > 0; --left) {
      in.Text();
      state_.files_to_commit.push_back(MigrateFileToFinish(in));
    }
    state_.writes_table = true;
  }

  static OpenFile ReadV2File(Bincode& in) {
    OpenFile file{
        .path = in.Text(), .total_size = in.Size(), .data = in.Bytes(), .metadata = in.Option(ReadIcebergMetadata)};
    if (in.Variant(kV2States, "an open file") == kMultipartStarted) file.upload = ReadMultipart(in);
    return file;
  }

  static FileToCommit ReadV2FileToCommit(Bincode& in) {
    FileToCommit file{.path = in.Text()};
    if (in.Variant(2, "a file to commit") == 0) file.upload = ReadMultipart(in);
    file.total_size = in.Size();
    file.metadata = in.Option(ReadIcebergMetadata);
    return file;
  }

  LocalFile ReadLocalFile(Bincode& in) const {
    LocalFile file{.temporary = in.Text()};
    file.bytes_written = in.Size();
    file.suffix = in.Option(&Bincode::Bytes).value_or("");
    file.destination = in.Text();
    ReadV1Metadata(in);
    return file;
  }

  OpenFile MigrateFile(Bincode& in) {
    OpenFile file{.path = in.Text()};
    in.Option(&Bincode::Text);  // its partition
    const int state = in.Variant(kV1States, "an open file");
    if (state == kNotCreated) {
      for (const std::string& part : in.List(&Bincode::Bytes)) file.data += part;
    } else if (state == kInFlight || state == kWriterClosed) {
      file.upload = Multipart{in.Text(), in.List([&](Bincode& part) { return MigratePart(part, file.path); })};
      file.has_uncounted_part = state == kWriterClosed;
    } else if (state == kUploadCompleted) {
      ReadMultipart(in);
      unmigratable_ = fmt::format("the file '{}' is open although its upload was completed", file.path);
    }
    if (state == kNotCreated || state == kInFlight) file.data += in.Option(&Bincode::Bytes).value_or("");
    if (state != kEmpty) file.metadata = ReadV1Metadata(in);
    file.total_size = in.Size();
    return file;
  }

  // Parts count by their place in the list.
  std::string MigratePart(Bincode& in, const std::string& path) {
    const bool is_finished = in.Variant(2, "a part") == 0;
    const int64_t number = in.Size();
    if (!is_finished) unmigratable_ = fmt::format("the part {} of the file '{}' was still being sent", number, path);
    return is_finished ? in.Text() : in.Bytes();
  }

  FileToCommit MigrateFileToFinish(Bincode& in) const {
    FileToCommit file{.path = in.Text()};
    in.Option(&Bincode::Text);  // its partition
    file.upload = ReadMultipart(in);
    file.total_size = in.Size();
    file.metadata = ReadV1Metadata(in);
    return file;
  }

  Layout layout_;
  SinkState state_;
  size_t bytes_decoded_ = 0;
  std::string failure_;
  std::string unmigratable_;  // counts only once the layout has proved right
};

}  // namespace

std::string_view NameOf(Layout layout) {
  switch (layout) {
    case Layout::kV2: return "V2";
    case Layout::kV1: return "V1";
    case Layout::kEarlyV1: return "V1 before 0.15";
    default: return "local";
  }
}

SinkState DecodeSink(const SinkValues& values) {
  size_t furthest = 0;
  std::string failure;
  for (const Layout layout : {Layout::kV1, Layout::kEarlyV1, Layout::kLocal, Layout::kEarlyLocal}) {
    Decoder decoder(layout);
    if (decoder.Decode(values)) return std::move(decoder).Finish();
    if (!failure.empty() && decoder.bytes_decoded() <= furthest) continue;
    furthest = decoder.bytes_decoded();
    failure = decoder.failure();
  }
  throw Error(ErrorKind::kData,
              "the sink's state is damaged, or in a layout that lakefeed does not know, in {}; restore that file",
              failure);
}

}  // namespace lakefeed::arroyo
