// The forms of a table, and which row each frame gets.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/formats/values/table_rows.h"
#include "client/formats/values/text_table.h"
#include "kernels/base/status_macros.h"

namespace powderd::formats {
namespace {

using ::testing::HasSubstr;

struct Scan {
  std::vector<std::string> files = {"/data/heat_1.cbf", "/data/heat_2.cbf"};
  uint64_t each = 1;  // Frames in a file.
  const char* frames = ":";
};

absl::StatusOr<FrameValues> ReadColumn(const std::string& text, const Scan& scan,
                                       const std::string& name) {
  POWDERD_ASSIGN_OR_RETURN(const TextTable table, TextTable::Parse(text));
  ScanFiles files{.files = scan.files, .frames = scan.files.size() * scan.each};
  files.selection = FrameRange::Parse(scan.frames).value().Select(files.frames).value();
  files.source = [&](uint64_t frame) {
    return std::pair<size_t, uint64_t>(frame / scan.each, frame % scan.each);
  };
  POWDERD_ASSIGN_OR_RETURN(const RowMatch match, MatchRows(table, files));
  return table.Values(name, match.rows);
}

// The values and their units, the texts, or the error.
std::string Read(const std::string& text, const Scan& scan = {}, const std::string& name = "T") {
  const absl::StatusOr<FrameValues> values = ReadColumn(text, scan, name);
  if (!values.ok()) return std::string(values.status().message());
  const MetadataField& field = values->field;
  if (!field.texts.empty()) return "texts " + absl::StrJoin(field.texts, "|");
  return absl::StrCat(absl::StrJoin(values->values, " "), field.units.empty() ? "" : " ",
                      field.units);
}

TEST(Table, ReadsEachSeparatorAmongTitlesAndComments) {
  for (const char* text : {
           "file,T\nheat_2.cbf,-2\nheat_1.cbf,1.5",
           "\xEF\xBB\xBF\"T\", \"file\",\r\n\"1.5\", heat_1.cbf ,\r\n,,\r\n−2,heat_2.cbf,\r\n",
           "sep=;\nfile;T\nheat_1;1,5\nheat_2;-2\nTotal;-0,5\n",
           "file\tnote\tT\nheat_1.cbf\t\t1.5\nheat_2.cbf\ta, b; c\t-2\n",
           "file,\tT\nheat_1.cbf,\t1.5\nheat_2.cbf,\t-2\n",
           "T,note\n1.5,a;b\n-2,c;d\n",
           "Heating of LaB6\n\nfile   T\n------ ---\nheat_1 1,5  # checked\nheat_2\t-2\n",
           "Run 7,,\nWavelength,0.98,\n,Oven,\nfile,T,i0\nheat_1,1.5,3\n#heat_1,9,9\nheat_2,-2,4\n",
           "# made by hand\n# x T\n7 1.5\n8 -2\n",
           "# x T\n2 7 -2\n1 8 1.5\n",
           "    #,   T\n    0,   9\n    1, 1.5\n    2,  -2\n",
           "#S 1  ascan th 0 1\n#N 2\n#L Two Theta  T\n5 1.5\n6 -2\n#C done\n",
           ",T\n0,1.5\n1,-2\n",
           "T\n1,5\n-2\n",
           "T,i0\n-,-\n1.5,3\n-2,4\n",
           "file,T\nheat_1,1.5\nfile,T\nheat_2,-2\n",
       }) {
    EXPECT_EQ(Read(text), "1.5 -2") << text;
  }
  EXPECT_EQ(Read("T,i0\n#N/A,n/a\n2,3\n"), "nan 2");
  EXPECT_EQ(Read("file,T\nheat_1,\"a,\"\"b\"\"\nc\"\nheat_2,\"1,5\"\n"), "texts a,\"b\"\\x0ac|1,5");
}

TEST(Table, FindsUnits) {
  for (const char* text :
       {"T (K)\n1\n2\n", "x,T [K]\n5,1\n6,2\n", "x;T/K\n5;1\n6;2\n", "x T (K)\n5 1\n6 2\n",
        "file,T\n,K\nheat_1,1\nheat_2,2\n", "x,T\nmm,(K)\n5,1\n6,2\n", "x,T\n5,1 K\n6,2K\n"}) {
    EXPECT_EQ(Read(text), "1 2 K") << text;
  }
  for (const std::string name : {"I/I0", "counts/s", "I(q)"}) {
    EXPECT_EQ(Read(name + "\n1\n2\n", {}, name), "1 2");
  }
  EXPECT_EQ(Read("T (K),T (C)\n300,27\n301,28\n", {}, "T (C)"), "27 28 C");
  EXPECT_THAT(Read("x,T (K)\n5,27 C\n6,28 C\n"), HasSubstr("in K, but its values are in C"));
}

TEST(Table, NeverGuessesBetweenThousandsAndDecimals) {
  EXPECT_EQ(Read("x;T\n0,5;1,250\n7;2\n"), "1.25 2");
  EXPECT_EQ(Read("x;T\n0.5;1.250\n7;2\n"), "1.25 2");
  for (const char* text : {"x;T\n5;1,250\n7;2\n", "x;T\n0,5;1.250\n7;2\n", "x;T\n5;1.234,5\n7;2\n",
                           "x,T\n5,\"1,234.5\"\n7,2\n", "x;T\n5;1 250\n7;2\n"}) {
    EXPECT_THAT(Read(text), ::testing::ContainsRegex("line 2 has T = .*thousands")) << text;
  }
}

TEST(Table, RefusesDamage) {
  const std::pair<std::string, const char*> cases[] = {
      {"x,T\n5,1,5\n6,2\n7,3\n", "line 2 has 3 cells"},
      {"x,T,y\n5,1\n6,2,7\n7,3,8\n", "line 2 has 2 cells"},
      {"x,T,\n5,1,5\n6,2,\n7,3,\n", "line 2 has a number in column 3"},
      {"x,T\n5,1\n6,2\n7,\"3\n", "line 4 opens a quote"},
      {"x,T\n5,1\nT,x\n2,6\n", "line 3 names the columns in another order"},
      {"#L x  T\n5 1\n#L y  T\n6 2\n", "several scans"},
      {"T,T\n1,2\n3,4\n", "2 columns are called T"},
      {"heat_1.cbf,1\nheat_2.cbf,2\n", "names its 2 columns"},
      {"", "no rows"},
      {std::string("\xFF\xFET\0", 4), "UTF-16"},
      {"PK\3\4", "save the table as CSV"},
      {std::string(kMaxTableBytes + 1, '1'), "64 MiB"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(Read(text), HasSubstr(cause));
}

TEST(TableRows, GoByName) {
  EXPECT_EQ(Read("T,x\n2,D:\\raw\\HEAT_0002.TIF\n9,heat_12\n1,old/heat_1.cbf.gz\n"), "1 2");
  EXPECT_EQ(Read("file,T\nheat_2.cbf,2\n"), "nan 2");
  EXPECT_EQ(Read("dark,file,T\nheat_2.cbf,heat_1.cbf,1\nheat_1.cbf,heat_2.cbf,2\n"), "1 2");
  EXPECT_EQ(Read("file,T\nother/heat_1,8\nother/heat_2,9\ndata/heat_1,1\n"), "1 nan");
  const Scan alike{.files = {"/a/x.h5", "/b/x.h5"}};
  EXPECT_EQ(Read("file,T\nb/x.h5,2\na/x.h5,1\n", alike), "1 2");
  EXPECT_THAT(Read("file,T\nx.h5,2\n", alike), HasSubstr("line 2 fits both"));
  EXPECT_THAT(Read("a,b,T\nheat_2,heat_1,1\nheat_1,heat_2,2\n"), HasSubstr("a and b both name"));
  EXPECT_THAT(Read("#,x,T\n1,cool_1.cbf,1\n2,cool_2.cbf,2\n"), HasSubstr("but not the scan's"));
  const std::string twice = "file,T\nheat_1,1\nheat_2,2\nheat_1,3\n";
  EXPECT_THAT(Read(twice), HasSubstr("line 2 and line 4"));
  EXPECT_EQ(Read(twice, {.frames = "1:"}), "2");
  EXPECT_THAT(Read("file,T\nheat_1,1\n", {.frames = "1:"}), HasSubstr("none of the selected"));
}

TEST(TableRows, GoByTheNumberInTheName) {
  const std::string table = "Image no.,T\n0,10\n3,13\n2.0,12\n1,11\n6,16\n";
  EXPECT_EQ(Read(table, {.files = {"lab6_0002.tif.gz", "lab6_0003.tif.gz"}}), "12 13");
  EXPECT_EQ(Read(table, {.files = {"lab6_0002.tif"}}), "12");
  EXPECT_EQ(Read(table, {.files = {"s_2_300K_d1.tif", "s_3_325K_d1.tif"}}), "12 13");
  EXPECT_EQ(Read(table, {.files = {"dark.tif", "s_2.tif", "s_3.tif", "s_4.tif"}}), "nan 12 13 nan");
  EXPECT_THAT(Read(table, {.files = {"lab6_0007.tif"}}), HasSubstr("no number of a file"));
  EXPECT_THAT(Read(table, {.files = {"scan2_0001.tif", "scan3_0001.tif"}}),
              HasSubstr("several numbers"));
  EXPECT_THAT(Read(table, {.files = {"a_1.tif", "a_2.tif", "b_1.tif"}}), HasSubstr("fits both"));
  EXPECT_THAT(Read("#,scan,T\n1,2,5\n2,1,6\n"), HasSubstr("both number the rows"));
}

TEST(TableRows, RefuseAColumnThatMayCountOtherwise) {
  EXPECT_THAT(Read("#,T\n0,5\n1,6\n"), HasSubstr("counts from 0"));
  EXPECT_THAT(Read("#,T\n1,5\n2,6\n3,7\n", {.files = {"s_0.tif", "s_1.tif"}}),
              HasSubstr("counts from 1"));
  EXPECT_THAT(Read("#,T\n1,5\n2,6\n", {.files = {"s_2.tif", "s_5.tif"}}),
              HasSubstr("counts from 1"));
}

TEST(TableRows, ReachTheFramesOfStacks) {
  const Scan stacks{.each = 2};
  EXPECT_EQ(Read("file,T\nheat_2,2\nheat_1,1\n", stacks), "1 1 2 2");
  EXPECT_EQ(Read("scan,T\n2,2\n1,1\n7,7\n", stacks), "1 1 2 2");
  EXPECT_EQ(Read("file,frame,T\nheat_2,1,4\nheat_2,0,3\nheat_1,0,1\nheat_1,1,2\n", stacks),
            "1 2 3 4");
  EXPECT_EQ(Read("scan,point,T\n2,2,4\n2,1,3\n1,1,1\n1,2,2\n", {.each = 2, .frames = "1::2"}),
            "2 4");
  EXPECT_EQ(Read("frame,T\n3,4\n0,1\n", stacks), "1 nan nan 4");
  EXPECT_EQ(Read("#,T\n2,6\n1,5\n3,7\n4,8\n", stacks), "5 6 7 8");
  EXPECT_THAT(Read("frame,T\n1,5\n2,6\n3,7\n", stacks), HasSubstr("number the frames from 0"));
  EXPECT_THAT(Read("frame,T\n0,5\n0,6\n", stacks), HasSubstr("lines 2 and 3"));
  EXPECT_THAT(Read("#,T\n0,5\n1,6\n2,7\n", stacks), HasSubstr("call it frame or file"));
  EXPECT_THAT(Read("file,frame,T\nheat_1,0,1\nheat_2,0,2\n", stacks),
              HasSubstr("each of its frames"));
}

TEST(TableRows, GoInOrderOnlyIfNothingSaysOtherwise) {
  EXPECT_EQ(Read("T\n5\n6\n7\n8\n", {.each = 2, .frames = "1:3"}), "6 7");
  EXPECT_EQ(Read("T\n5\n6\n", {.each = 2}), "5 5 6 6");
  EXPECT_EQ(Read("T\n5\n6\n7\n", {.each = 2, .frames = ":3"}), "5 6 7");
  EXPECT_THAT(Read("T\n5\n6\n7\n", {.each = 2, .frames = "1:"}),
              HasSubstr("3 rows and the scan 4"));
  EXPECT_THAT(Read("T\n5\n6\n7\n"), HasSubstr("3 rows and the scan 2 frames"));
  EXPECT_THAT(Read("T,Bild\n5,2\n6,1\n"), HasSubstr("not in the scan's order"));
  EXPECT_THAT(Read("name,T\nheat_10_a,5\nheat_2_a,6\n"), HasSubstr("not in the scan's order"));
}

}  // namespace
}  // namespace powderd::formats
