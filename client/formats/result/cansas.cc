#include "client/formats/result/cansas.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/printable.h"
#include "client/formats/result/nexus.h"
#include "client/formats/result/text_axis.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

constexpr char kEntry[] = "/sasentry";

class Entry {
 public:
  explicit Entry(NexusBuilder& file) : file_(file) {}

  void Group(const std::string& path, const char* nexus_class, const char* cansas_class) {
    file_.AddGroup(kEntry + path, nexus_class);
    Attribute(path, "canSAS_class", cansas_class);
  }
  void Field(const std::string& path, const Value& value, const std::string& units = "") {
    file_.AddField(kEntry + path, value);
    if (!units.empty()) Attribute(path, "units", Printable(units));
  }
  void Attribute(const std::string& path, const char* name, const Value& value) {
    file_.AddAttribute(kEntry + path, name, value);
  }

 private:
  NexusBuilder& file_;
};

void AddData(Entry& entry, const Points& points, const std::string& units) {
  entry.Group("/sasdata", "NXdata", "SASdata");
  entry.Attribute("/sasdata", "signal", "I");
  entry.Attribute("/sasdata", "axes", "Q");
  entry.Attribute("/sasdata", "I_axes", "Q");
  entry.Attribute("/sasdata", "Q_indices", int64_t{0});
  entry.Field("/sasdata/Q", points.axis, "1/angstrom");
  entry.Field("/sasdata/I", points.intensity, units);
  if (points.sigma.empty()) return;
  entry.Attribute("/sasdata/I", "uncertainties", "Idev");
  entry.Field("/sasdata/Idev", points.sigma, units);
}

void AddSource(Entry& entry, std::optional<double> wavelength) {
  entry.Group("/sasinstrument", "NXinstrument", "SASinstrument");
  entry.Group("/sasinstrument/sassource", "NXsource", "SASsource");
  entry.Field("/sasinstrument/sassource/probe", "x-ray");
  if (!wavelength) return;
  // Rounded, so that it is the same once it has been through a NeXus result.
  const double angstrom = std::round(*wavelength * 1e22) / 1e12;
  entry.Field("/sasinstrument/sassource/incident_wavelength", angstrom, "angstrom");
}

// SasView takes a field's name for a regular expression, and some names for the entry's own.
void AddValues(Entry& entry, const std::vector<KeptValue>& values) {
  if (values.empty()) return;
  entry.Group("/metadata", "NXcollection", "SASnote");
  std::set<std::string> taken = {"definition", "run", "title", "SASnote"};
  for (const auto& [field, number, text] : values) {
    std::string name = field->name;
    std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    while (!taken.insert(name).second) name += '_';
    entry.Field("/metadata/" + name, number ? Value(*number) : Value(text), field->units);
    entry.Attribute("/metadata/" + name, "long_name", Printable(field->name));
  }
}

}  // namespace

absl::StatusOr<std::string> CanSasFile(const ResultDescription& description, const client::Row& row,
                                       const Points& points, const std::vector<KeptValue>& values,
                                       const std::vector<std::string>& notes,
                                       std::optional<double> wavelength) {
  constexpr size_t kGrowthBytes = 64 << 10;
  const Hdf5Lock lock;
  const Handle access = OutputFileAccess();
  POWDERD_RETURN_IF_ERROR(
      Hdf5Status(H5Pset_fapl_core(access.id(), kGrowthBytes, /*backing_store=*/false)));
  // HDF5 would read a file of that name, so it is one that none can have.
  const Handle file(H5Fcreate("/dev/null/cansas", H5F_ACC_TRUNC, H5P_DEFAULT, access.id()));
  POWDERD_RETURN_IF_ERROR(Hdf5Status(file.id()));

  NexusBuilder builder(file.id());
  builder.AddAttribute("/", "default", &kEntry[1]);
  builder.AddAttribute("/", "creator", "powderd");
  Entry entry(builder);
  entry.Group("", "NXentry", "SASentry");
  entry.Attribute("", "version", "1.1");
  entry.Attribute("", "default", "sasdata");
  entry.Field("/definition", "NXcanSAS");
  std::string title = absl::StrCat("frame ", row.frame_id);
  for (const KeptValue& value : values) {
    if (value.field->name == kFileField) title = absl::StrCat(value.text, ", ", title);
  }
  entry.Field("/title", title);
  entry.Field("/run", absl::StrCat(row.frame_id));
  const std::string units = TextSetting(description, "intensity_unit");
  AddData(entry, points, units.empty() ? "arbitrary" : units);
  AddSource(entry, wavelength);
  entry.Group("/sassample", "NXsample", "SASsample");
  entry.Field("/sassample/name", title);
  if (const auto kelvin = TemperatureOf(values)) {
    entry.Field("/sassample/temperature", *kelvin, "K");
  }
  entry.Group("/sasprocess", "NXprocess", "SASprocess");
  entry.Field("/sasprocess/name", "powderd");
  entry.Field("/sasprocess/description", absl::StrJoin(notes, "\n"));
  AddValues(entry, values);
  POWDERD_RETURN_IF_ERROR(builder.status());

  POWDERD_RETURN_IF_ERROR(Hdf5Status(H5Fflush(file.id(), H5F_SCOPE_LOCAL)));
  const ssize_t size = H5Fget_file_image(file.id(), nullptr, 0);
  POWDERD_RETURN_IF_ERROR(Hdf5Status(size));
  std::string bytes(size, '\0');
  POWDERD_RETURN_IF_ERROR(Hdf5Status(H5Fget_file_image(file.id(), bytes.data(), bytes.size())));
  return bytes;
}

}  // namespace powderd::formats
