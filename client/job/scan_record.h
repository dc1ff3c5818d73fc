// What a result records of the files of its scan.
#pragma once

#include "client/formats/result/result_description.h"
#include "client/formats/scan/scan_reader.h"
#include "client/job/options.h"

namespace powderd::job {

// Adds their names to the settings, and to the stamps what tells that one has changed.
void RecordScanFiles(const Options& options, const formats::ScanReader& scan,
                     formats::ResultDescription& description);

}  // namespace powderd::job
