// The units that input files state, with their factors to metres, seconds, degrees and eV.
#pragma once

#include <numbers>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"

namespace powderd::formats {

struct Unit {
  std::string_view name;  // In the singular, with its ASCII letters in lower case.
  double factor;
};

// The two micro signs are different characters, and so are the two capital angstroms.
inline constexpr Unit kLengthUnits[] = {{"m", 1},
                                        {"meter", 1},
                                        {"metre", 1},
                                        {"cm", 1e-2},
                                        {"mm", 1e-3},
                                        {"millimeter", 1e-3},
                                        {"millimetre", 1e-3},
                                        {"um", 1e-6},
                                        {"\u00b5m", 1e-6},
                                        {"\u03bcm", 1e-6},
                                        {"micron", 1e-6},
                                        {"micrometer", 1e-6},
                                        {"micrometre", 1e-6},
                                        {"nm", 1e-9},
                                        {"nanometer", 1e-9},
                                        {"nanometre", 1e-9},
                                        {"a", 1e-10},
                                        {"ang", 1e-10},
                                        {"angstrom", 1e-10},
                                        {"angstroem", 1e-10},
                                        {"\u00c5", 1e-10},
                                        {"\u212b", 1e-10},
                                        {"pm", 1e-12}};
inline constexpr Unit kTimeUnits[] = {{"s", 1},
                                      {"sec", 1},
                                      {"second", 1},
                                      {"ms", 1e-3},
                                      {"millisecond", 1e-3},
                                      {"us", 1e-6},
                                      {"\u00b5s", 1e-6},
                                      {"\u03bcs", 1e-6},
                                      {"microsecond", 1e-6},
                                      {"ns", 1e-9},
                                      {"nanosecond", 1e-9}};
inline constexpr Unit kAngleUnits[] = {
    {"deg", 1}, {"degree", 1}, {"rad", 180 / std::numbers::pi}, {"radian", 180 / std::numbers::pi}};
inline constexpr Unit kEnergyUnits[] = {{"ev", 1}, {"kev", 1e3}};

inline constexpr double kElectronVoltMetres = 1.2398419843320026e-6;  // hc.

// From 12 eV to 1.2 MeV, so that no number of angstroms passes for one of metres.
inline bool IsXRayWavelength(double metres) { return metres >= 1e-12 && metres <= 1e-7; }

inline constexpr double kEpicsEpoch = 631'152'000;  // The start of 1990, in seconds since 1970.

// Takes any letter case, and a plural.
inline std::optional<double> FactorOf(const std::string& name, std::span<const Unit> units) {
  const std::string lower = absl::AsciiStrToLower(name);
  for (const Unit& unit : units) {
    if (lower == unit.name || lower == std::string(unit.name) + "s") return unit.factor;
  }
  return std::nullopt;
}

}  // namespace powderd::formats
