// The forms in which a profile is read.
#pragma once

#include <filesystem>

#include "tools/profile/profile.hpp"

namespace engine::profile {

// For a terminal: each kernel, each op, on the emulator the busiest source lines, and the whole step. Unless `layer` is
// empty, the tables hold only the kernels under it.
std::string to_text(const Profile& profile, const std::string& layer = {});

// Throws BadInput if one run has times and the other counts.
void require_comparable(const Profile& before, bool after_is_timed);

// For a terminal: the layers whose passes changed the most.
std::string compare(const Profile& before, const Profile& after);

// A page that needs no other file, of a profile that has times and roofs.
std::string to_roofline(const Profile& profile);

// In Chrome's trace event format, which Perfetto opens. The kernels' median times are laid end to end.
void write_timeline(const std::filesystem::path& path, const Profile& profile);

void write_profile(const std::filesystem::path& path, const Profile& profile, const RunSpec& spec, const Device& device,
                   Precision precision);

// Reads back what compare() needs. Throws BadInput.
Profile read_profile(const std::filesystem::path& path);

}  // namespace engine::profile
