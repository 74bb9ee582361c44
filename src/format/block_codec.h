#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Compression of small blocks that are held whole, as in tables' metadata.
namespace lakefeed {

enum class BlockCodec : uint8_t { kDeflate, kGzip, kSnappy, kZstd };

std::string CompressBlock(BlockCodec codec, std::string_view bytes);
// Decompresses one whole block. Throws DamagedFile if it is damaged or cut short.
std::string DecompressBlock(BlockCodec codec, std::string_view bytes);

}  // namespace lakefeed
