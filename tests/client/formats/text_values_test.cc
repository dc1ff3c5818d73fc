// Values in headers and sidecars.
#include "client/formats/values/text_values.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "client/formats/values/sidecars.h"

namespace powderd::formats {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsNan;
using ::testing::Pair;
using Texts = std::vector<std::string>;

absl::StatusOr<FrameValues> Gather(const Texts& texts) {
  TextValues values("T", texts.size());
  for (size_t i = texts.size(); i-- > 0;) values.Add(i, texts[i]);
  return std::move(values).Finish();
}

std::vector<std::pair<std::string, std::string>> Entries(const char* name, const char* text) {
  std::vector<std::pair<std::string, std::string>> pairs;
  const std::vector<HeaderEntry> entries = ParseSidecar(name, text).value();
  for (const HeaderEntry& entry : entries) pairs.emplace_back(entry.name, entry.text);
  return pairs;
}

TEST(TextValues, NumbersAreNumbersAndKeepTheirUnits) {
  const struct {
    const char* text;
    double value;
    const char* units;
  } cases[] = {{"300 K", 300, "K"},      {"300K", 300, "K"},    {"1.2e-3 s", 1.2e-3, "s"},
               {" +5 ", 5, ""},          {"1.5D+03", 1500, ""}, {"−.5", -0.5, ""},
               {"0.1 deg.", 0.1, "deg"}, {"5eV", 5, "eV"},      {"2 1/nm", 2, "1/nm"},
               {"25 °C", 25, "°C"},      {"0012", 12, ""},      {"-inf", -INFINITY, ""}};
  for (const auto& [text, value, units] : cases) {
    const FrameValues found = Gather({text}).value();
    EXPECT_THAT(found.field.texts, IsEmpty()) << text;
    EXPECT_THAT(found.values, ElementsAre(value)) << text;
    EXPECT_EQ(found.field.units, units) << text;
  }
}

TEST(TextValues, NamesDatesAndListsStayText) {
  for (const char* text : {"0012_a", "3a", "3d5", "12e345", "0x10", "2024-03-01", "10:30", "1.2.3",
                           "512,512", "1 2 3", "1e-4 m x 1e-4 m", "9007199254740993", "None"}) {
    EXPECT_THAT(Gather({text}).value().field.texts, ElementsAre(text));
  }
}

TEST(TextValues, PlaceholdersAmongNumbersAreNan) {
  for (const char* text : {"", "NaN", "N/A", "-", "None", "#DIV/0!"}) {
    EXPECT_THAT(Gather({text, "3 K"}).value().values, ElementsAre(IsNan(), 3)) << text;
  }
}

TEST(TextValues, NumbersAmongWordsOrOtherUnitsKeepTheirSpelling) {
  EXPECT_THAT(Gather({"100ps", "1ns"}).value().field.texts, ElementsAre("100ps", "1ns"));
  EXPECT_THAT(Gather({"300 K", "27"}).value().field.texts, ElementsAre("300 K", "27"));
  const FrameValues found = Gather({"007", "blank", "", "007"}).value();
  EXPECT_THAT(found.field.texts, ElementsAre("007", "blank"));
  EXPECT_THAT(found.values, ElementsAre(0, 1, IsNan(), 0));
}

TEST(TextValues, AMisspeltNumberIsNamed) {
  for (const char* text : {"about 300", "(350)", "350-", "３００", "3,5", "<0.1"}) {
    EXPECT_THAT(std::string(Gather({"1", text}).status().message()), HasSubstr(text));
  }
}

TEST(TextValues, TextIsShortUtf8) {
  EXPECT_THAT(Gather({std::string("a\0\xB5 é", 6), std::string(5000, 'x')}).value().field.texts,
              ElementsAre("a\\x00\\xb5 é", std::string(1024, 'x') + "..."));
}

TEST(Sidecars, PdiHasPairsBehindHashesAndEndsWithTheTime) {
  EXPECT_THAT(
      Entries("a.tif.pdi",
              "# Positions\r\n# Theta = 2.5; 2Theta = 5 ; Mu = 0\r\nX_CALIB = ; Y_CALIB =\r\n"
              "# Beam at TTH = 0 and GAM = 0:\r\n# All Counters\r\ni0=\"7\"\r\nMu=3 # new\r\n"
              "Theta=2.5\r\n#\r\n1706000000.5"),
      ElementsAre(Pair("Theta", "2.5"), Pair("2Theta", "5"), Pair("Mu", "0"), Pair("i0", "7"),
                  Pair("Mu_2", "3"), Pair("epoch", "1706000000.5")));
}

TEST(Sidecars, QxrdHasSectionsAndLists) {
  EXPECT_THAT(Entries("a.tif.metadata", R"([metadata]
title="Si, \"fine\" # 2"
width=2048 # checked
when=@DateTime(\0\0\x10)
inputs\size=1
inputs\1\inputs=-4.5
; old=1
[center]
width=3
rings\1\x=1
)"),
              ElementsAre(Pair("title", "Si, \"fine\" # 2"), Pair("width", "2048"),
                          Pair("inputs_1", "-4.5"), Pair("center.width", "3")));
}

}  // namespace
}  // namespace powderd::formats
