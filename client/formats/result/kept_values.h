// The metadata and peaks of rows, as text results show them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "client/formats/digits.h"
#include "client/formats/result/result_file.h"

namespace powderd::formats {

// One cell of a CSV file, on one line, that no spreadsheet takes for a formula.
std::string CsvCell(const std::string& text);

// What a row has of one field.
struct KeptValue {
  const MetadataField* field = nullptr;
  std::optional<double> number{};
  std::string text{};  // The number's digits, or else printable.
};

// Keeps one order whatever the description's is, so that a stored result gives the same files:
// the fields that the user named, and then the others and the regions by name.
class KeptValues {
 public:
  // `description` must outlive this.
  explicit KeptValues(const ResultDescription& description);

  bool any_asked() const;
  // Those that the row has.
  std::vector<KeptValue> Of(const RowView& row) const;

  // A temperature that lacks only its units for TemperatureOf(), if no other will do. Or null.
  const MetadataField* TemperatureWithoutUnits() const;

  // A table with a line for each row goes with the patterns if values or regions were asked for.
  bool has_table() const { return any_asked() || !regions_.empty(); }
  static constexpr char kFirstHeadings[] = "result_file,frame,status";
  // Both are without their line break. `name` is that of the row's file.
  std::string Headings() const;
  std::string Line(const RowView& row, const std::string& name) const;

 private:
  KeptValue Find(const RowView& row, size_t field) const;

  const ResultDescription& description_;
  std::vector<size_t> fields_;
  std::vector<size_t> regions_;
};

// In kelvin: the first number that the user asked for by a temperature's name, and that has a
// temperature's unit.
std::optional<double> TemperatureOf(const std::vector<KeptValue>& values);

}  // namespace powderd::formats
