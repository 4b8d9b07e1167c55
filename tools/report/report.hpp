// From the results of one or more machines to the forms that people read.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/results/results.hpp"

namespace engine::report {

using Machines = std::vector<results::Results>;

// The tables and their notes, for a terminal.
std::string to_text(const Machines& machines);

// One row for each configuration and each width limit, in plain numbers.
std::string to_csv(const Machines& machines);

// A page that needs no other file, no script and no network.
std::string to_html(const Machines& machines);

// Writes results.csv and report.html into a folder that exists, each atomically.
void write_report(const std::filesystem::path& folder, const Machines& machines);

// Makes the second "lab" into "lab (2)".
void number_namesakes(Machines& machines);

// Creates the folder if need be. Throws BadInput, naming the flag, if a report cannot be written there, or `json`
// beside it.
void prepare_folder(const std::filesystem::path& folder, const std::optional<std::string>& json);

}  // namespace engine::report
