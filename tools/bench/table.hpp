// Measurements for a terminal. The profiler's tables share these columns.
#pragma once

#include "tools/bench/measure.hpp"
#include "tools/bench/roofs.hpp"
#include "tools/counts/by_line.hpp"
#include "tools/support/columns.hpp"

namespace engine::bench {

// The ranking, one kernel to a line. Times get their rates and their share of the limit only if there are roofs.
std::string to_table(const Contest& contest, const std::optional<Roofs>& roofs = {});

// The lines with the most transactions first, and at most `most` of them.
std::string to_table(std::vector<LineCounts> lines, std::size_t most);

// "360 FLOP", "1.41 MFLOP", "427 GFLOP".
std::string format_flops(Index flops);

// Each adds its columns to a row.
void add_pace_headings(Cells& row);
void add_pace(Cells& row, const Pace& pace);
void add_count_headings(Cells& row);
void add_counts(Cells& row, const AccessCounts& counts);

// What the reader of those columns must know.
constexpr std::string_view kPaceNote =
    "FLOPs and bytes are the op's textbook counts, so a kernel that skips work or reads from the cache can pass 100%.";
constexpr std::string_view kCountsNote =
    "The counts are modelled, and are not times: they come from PTX, and caches and idle SMs are left out.\n"
    "Transactions are global sectors, shared requests and bank conflicts together.";

}  // namespace engine::bench
