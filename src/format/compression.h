#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "storage/byte_stream.h"

namespace lakefeed {

enum class Compression : uint8_t { kAuto, kNone, kGzip, kZstd };

// A file ends before its format allows. Until the file has settled, that only means that it is still being written.
class TruncatedFile : public DamagedFile {
 public:
  using DamagedFile::DamagedFile;
};

// Tells a file's compression from its first bytes. Throws DamagedFile for a format that it recognises and lakefeed does
// not read, such as zip or xz.
Compression DetectCompression(std::string_view head);

// Returns a stream of the decompressed bytes of all gzip members or zstd frames, whose checksums it checks. The
// stream's Read throws DamagedFile. For any other `compression`, returns `compressed` itself.
std::unique_ptr<ByteStream> Decompress(std::unique_ptr<ByteStream> compressed, Compression compression);

// Compresses `bytes` into one zstd frame with a checksum.
std::string CompressZstd(std::string_view bytes);

}  // namespace lakefeed
