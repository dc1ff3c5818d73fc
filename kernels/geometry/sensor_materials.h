// How strongly the materials of sensors attenuate X-rays.
#pragma once

#include <span>

namespace powderd {

struct SensorMaterial {
  struct Entry {
    double energy;            // In keV.
    double mass_attenuation;  // In cm^2/g.
  };

  const char* name;  // pyFAI's.
  double density;    // In g/cm^3.
  // By rising energy. An absorption edge has two entries.
  std::span<const Entry> table;
};

std::span<const SensorMaterial> SensorMaterials();

}  // namespace powderd
