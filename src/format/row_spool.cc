#include "format/row_spool.h"

#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <unistd.h>

#include <cstring>
#include <mutex>

#include "base/temporary_file.h"
#include "format/arrow_util.h"

namespace lakefeed {
namespace {

[[noreturn]] void ThrowNoRoom() {
  throw Error(ErrorKind::kUnavailable,
              "cannot keep a batch's rows in {}: {}; make room or set TMPDIR, raise --memory, or lower `max_bytes`",
              TemporaryFolder(), std::strerror(errno));  // NOLINT(concurrency-mt-unsafe): glibc's texts are constant
}

// Transfers `bytes` in full. `move` takes the count that is done so far, and returns what pread or pwrite does.
void MoveAll(int64_t bytes, const std::function<int64_t(int64_t)>& move) {
  for (int64_t done = 0; done < bytes;) {
    const int64_t moved = move(done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) ThrowNoRoom();
    done += std::max<int64_t>(moved, 0);
  }
}

}  // namespace

struct RowSpool::State {
  // In Arrow's IPC form, which unlike a slice holds only its own rows.
  struct Piece {
    std::shared_ptr<arrow::Buffer> held;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  void OpenFile() {
    file = OpenTemporaryFile();
    if (file < 0) ThrowNoRoom();
  }

  std::shared_ptr<arrow::Schema> schema;
  int64_t memory_left = 0;
  std::mutex mutex;
  std::vector<Piece> pieces;
  int file = -1;
  int64_t file_bytes = 0;
};

RowSpool::RowSpool(const Schema& schema, int64_t memory_bytes)
    : state_(std::make_unique<State>(arrow::schema(ToArrow(schema)->fields()), memory_bytes)) {}

RowSpool::~RowSpool() {
  if (state_->file >= 0) close(state_->file);
}

size_t RowSpool::Add(const RowBatch& rows) {
  State& state = *state_;
  std::vector<Array> columns;
  columns.reserve(rows->child_data.size());
  for (size_t i = 0; i < rows->child_data.size(); ++i) columns.push_back(ChildOf(rows, i));
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.max_recursion_depth = INT32_MAX;
  const auto bytes = Check(arrow::ipc::SerializeRecordBatch(
      *arrow::RecordBatch::Make(state.schema, rows->length, std::move(columns)), options));
  std::unique_lock lock(state.mutex);
  const size_t number = state.pieces.size();
  if (bytes->size() <= state.memory_left) {
    state.memory_left -= bytes->size();
    state.pieces.push_back({bytes});
    return number;
  }
  if (state.file < 0) state.OpenFile();
  const int64_t offset = std::exchange(state.file_bytes, state.file_bytes + bytes->size());
  state.pieces.push_back({nullptr, offset, bytes->size()});
  lock.unlock();
  MoveAll(bytes->size(),
          [&](int64_t done) { return pwrite(state.file, bytes->data() + done, bytes->size() - done, offset + done); });
  return number;
}

RowBatch RowSpool::Get(size_t number) const {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  State::Piece piece = state.pieces[number];
  lock.unlock();
  if (!piece.held) {
    piece.held = Check(arrow::AllocateBuffer(piece.bytes));
    MoveAll(piece.bytes, [&](int64_t done) {
      return pread(state.file, piece.held->mutable_data() + done, piece.bytes - done, piece.offset + done);
    });
  }
  arrow::io::BufferReader reader(piece.held);
  const arrow::ipc::DictionaryMemo none;
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.max_recursion_depth = INT32_MAX;
  options.use_threads = false;
  const auto batch = Check(arrow::ipc::ReadRecordBatch(state.schema, &none, options, &reader));
  return MakeBatch(batch->column_data(), batch->num_rows());
}

}  // namespace lakefeed
