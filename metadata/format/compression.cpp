#include "metadata/format/compression.h"

#include <zstd.h>

#include <memory>

#include "metadata/base/error.h"

namespace bastion {
namespace {

size_t Checked(size_t result) {
  if (ZSTD_isError(result) == 0) return result;
  throw Error(ErrorKind::kDamaged,
              std::string("a compressed map is damaged: ") + ZSTD_getErrorName(result));
}

}  // namespace

std::vector<uint8_t> Compress(Bytes bytes) {
  constexpr int kLevel = 7;
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kLevel);
  // Fewer and longer matches make a map no larger, and a third quicker to decompress.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, 7);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::vector<uint8_t> frame(ZSTD_compressBound(bytes.size()));
  frame.resize(Checked(
      ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size())));
  return frame;
}

Mapping Decompress(Bytes frame, size_t limit) {
  // The values that stand for a missing size and for a bad header are past any limit.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > limit) throw Error(ErrorKind::kDamaged, "a compressed map has a damaged header");
  return Mapping::Filled(
      size, [&](uint8_t* out) { Checked(ZSTD_decompress(out, size, frame.data(), frame.size())); });
}

}  // namespace bastion
