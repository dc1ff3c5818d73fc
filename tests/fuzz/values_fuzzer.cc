// Tables and sidecars. Input: a byte that picks the scan, then the text.
#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/formats/printable.h"
#include "client/formats/values/sidecars.h"
#include "client/formats/values/table_rows.h"
#include "client/formats/values/text_table.h"
#include "tests/fuzz/fuzz.h"

namespace powderd::fuzz {
namespace {

bool IsFit(const std::string& text) { return !text.empty() && formats::Printable(text) == text; }

void CheckValues(const formats::FrameValues& values, size_t count) {
  const std::vector<std::string>& texts = values.field.texts;
  FUZZ_CHECK(values.values.size() == count && std::ranges::all_of(texts, IsFit));
  FUZZ_CHECK(std::set(texts.begin(), texts.end()).size() == texts.size());
  FUZZ_CHECK(values.field.units.empty() || IsFit(values.field.units));
  for (const double place : values.values) {
    FUZZ_CHECK(texts.empty() || std::isnan(place) || (place >= 0 && place < texts.size()));
  }
}

void TestTable(uint32_t options, const std::string& text) {
  const auto table = formats::TextTable::Parse(text);
  if (!table.ok()) return FUZZ_CHECK(!table.status().message().empty());
  const uint64_t files = 1 + options % 4;
  const uint64_t each = 1 + options / 4 % 4;
  formats::ScanFiles scan{.frames = files * each, .selection = {.count = files * each}};
  if ((options & 16) != 0) scan.selection = {.start = scan.frames - 1, .count = 1};
  for (uint64_t i = 1; i <= files; ++i) scan.files.push_back(absl::StrCat("/a/heat_", i, ".cbf"));
  scan.source = [&](uint64_t frame) {
    FUZZ_CHECK(frame < scan.frames);
    return std::pair<size_t, uint64_t>(frame / each, frame % each);
  };
  const auto match = formats::MatchRows(*table, scan);
  if (!match.ok()) return FUZZ_CHECK(!match.status().message().empty());

  // No two files share a row.
  FUZZ_CHECK(match->rows.size() == scan.selection.count);
  std::vector<uint64_t> owners(table->rows(), files);
  for (uint64_t i = 0; i < match->rows.size(); ++i) {
    const uint32_t row = match->rows[i];
    if (row == formats::kNoRow) continue;
    const uint64_t file = scan.selection[i] / each;
    FUZZ_CHECK(row < table->rows() && (owners[row] == files || owners[row] == file));
    owners[row] = file;
  }
  for (const formats::TableColumn& column : table->columns()) {
    FUZZ_CHECK(IsFit(column.name));
    const auto values = table->Values(column.name, match->rows);
    if (values.ok()) CheckValues(*values, match->rows.size());
  }
}

void TestSidecar(const std::string& name, const std::string& text) {
  const auto entries = formats::ParseSidecar(name, text);
  if (!entries.ok()) return FUZZ_CHECK(!entries.status().message().empty());
  std::set<std::string> names;
  for (const formats::HeaderEntry& entry : *entries) {
    FUZZ_CHECK(IsFit(entry.name) && names.insert(entry.name).second);
  }
}

}  // namespace
}  // namespace powderd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  powderd::fuzz::Input input(data, size);
  const uint32_t options = input.Number(1);
  powderd::fuzz::TestTable(options, input.Text());
  powderd::fuzz::TestSidecar("a.tif.pdi", input.Text());
  powderd::fuzz::TestSidecar("a.tif.metadata", input.Text());
  return 0;
}
