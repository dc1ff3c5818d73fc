// An image file of any format, packed or not, as its pages.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "client/formats/image/image_page.h"
#include "client/formats/image/unpacked_bytes.h"

namespace powderd::formats {

// Formats are told apart by content. Errors do not name the file. Threads may share a file whose
// unpacked() has done UnpackAll(), and no other.
class ImageFile {
 public:
  // It unpacks no more than `max_bytes`. `stored` must outlive it.
  ImageFile(ByteSource& stored, ImageLimit limit, uint64_t max_bytes, const BytePool& pool);

  bool is_image() const { return parse_ != nullptr; }
  // Null unless it is packed.
  UnpackedBytes* unpacked() const { return unpacked_.get(); }
  ByteSource& bytes() const { return bytes_; }

  ParsedPage Page(uint64_t place) const;
  // Calls `visit` for each page from `place` on that has images, until it returns false. A page
  // that cannot be read is the last.
  void Walk(std::optional<uint64_t> place,
            absl::FunctionRef<bool(uint64_t place, const ParsedPage& page)> visit) const;
  // Whether no other image follows this one, whole or not.
  bool IsLast(const ImagePage& page, uint64_t image) const;
  // Fills `pixels` with values of `type`. 64-bit integers are rounded as a float64 would be.
  absl::Status Decode(const ImagePage& page, uint64_t image, NumberType type,
                      std::span<uint8_t> pixels) const;

 private:
  // A parser sees only that the bytes end, and not why.
  absl::Status Explain(const absl::Status& status) const;

  const ImageLimit limit_;
  const BytePool pool_;
  const std::unique_ptr<UnpackedBytes> unpacked_;
  ByteSource& bytes_;
  ParsedPage (*const parse_)(ByteSource&, uint64_t, const ImageLimit&);
};

}  // namespace powderd::formats
