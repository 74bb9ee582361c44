#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "storage/byte_stream.h"

namespace lakefeed {

enum class Compression : uint8_t { kAuto, kNone, kGzip, kZstd };

// The compressed bytes stop short. Until a file has settled, that only means that it is still being written.
class TruncatedFile : public DamagedFile {
 public:
  using DamagedFile::DamagedFile;
};

// Goes by the first bytes. Throws DamagedFile for a kind that is known and not supported.
Compression DetectCompression(std::string_view head);

// Reads all members or frames, and checks their checksums. Its Read throws DamagedFile.
std::unique_ptr<ByteStream> Decompress(std::unique_ptr<ByteStream> compressed, Compression compression);

// One zstd frame with a checksum.
std::string CompressZstd(std::string_view bytes);

}  // namespace lakefeed
