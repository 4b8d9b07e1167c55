// From --data to a data set.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/io/weights.hpp"
#include "data/cifar/download.hpp"
#include "data/data.hpp"

namespace engine::cli {

// Prints a reader's notes, and stops it on a signal.
Listener console_listener();

std::unique_ptr<DataSet> open_data(const std::optional<std::string>& choice);
// The same, but on a terminal, with no data in sight, it first offers to download CIFAR-10.
std::unique_ptr<DataSet> open_or_offer_data(const std::optional<std::string>& choice);

// Asks, reads a line from `input`, and downloads if that says yes. Returns whether it did.
bool offer_download(const cifar::Download& request, int input);
cifar::Downloaded download_with_progress(cifar::Download request);

// The net with the data's class names, for its files to keep. A file with none is taken to have CIFAR-10's.
NetId with_classes(NetId net, const DataSet& data);
// Keeps apart the checkpoints of data sets whose accuracies cannot be compared. It is empty for CIFAR-10's classes.
std::string checkpoint_tag(const DataSet& data);
// The classes that one of our own files was trained on. Empty for another program's file.
std::vector<std::string> saved_classes(const std::filesystem::path& weights);
// Prints a note if the weights were trained on classes with other names.
void note_other_classes(const std::filesystem::path& weights, const DataSet& data);

}  // namespace engine::cli
