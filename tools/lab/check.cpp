#include "tools/lab/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "core/text.hpp"
#include "tools/counts/source_line.hpp"
#include "tools/lab/judge.hpp"
#include "tools/lab/worker.hpp"

namespace engine::lab {
namespace {

namespace fs = std::filesystem;
using Ending = ProcessResult::Ending;

// The worker's own timer counts only the CPU's time. This one is for a submission that sleeps, or blocks the signal.
double seconds_by_the_clock(const CheckOptions& options) { return 4 * options.seconds + 20; }

ProcessResult run_worker(const Exercise& exercise, const fs::path& folder, const CheckOptions& options) {
  std::vector<std::string> command{
      own_program(), std::string(kWorkerCommand),  "--exercise",   std::string(exercise.name),
      "--seed",      std::to_string(options.seed), "--time-limit", fmt::format("{}", options.seconds)};
  command.insert(command.end(), options.device_flags.begin(), options.device_flags.end());
  return run_process(with_limits(options.memory_bytes, command),
                     {folder, seconds_by_the_clock(options), kMostPrintedBytes, options.build.should_stop});
}

// False unless the file holds that much more.
bool read_into(std::ifstream& file, void* destination, std::size_t bytes) {
  return static_cast<bool>(file.read(static_cast<char*>(destination), static_cast<std::streamsize>(bytes)));
}

// The innermost of the calls that is in the student's file, or 0.
int find_line(const fs::path& folder, std::span<const std::uintptr_t> calls) {
  for (const SourceLine& line : find_source_lines(folder / kModuleName, calls)) {
    if (line.file == kSourceName) return line.line;
  }
  return 0;
}

class Report {
 public:
  Report(Verdict& verdict, const fs::path& folder)
      : verdict_(verdict), exercise_(*verdict.submission.exercise), folder_(folder), cases_(cases_of(exercise_)) {
    verdict_.cases = static_cast<int>(cases_.size());
  }

  // Returns how many cases ran to their end.
  int judge_cases(std::uint64_t seed) {
    int number = 0;
    for (const Problem& problem : cases_) {
      Bytes tensors(bytes_of_tensors(exercise_, problem));
      std::ifstream file(folder_ / tensors_name(number), std::ios::binary);
      if (!read_into(file, tensors.data(), tensors.size())) break;
      const std::vector<Finding> findings = judge(exercise_, problem, seed, tensors);
      for (const Finding& finding : findings) add(finding, number);
      verdict_.cases_passed += findings.empty() ? 1 : 0;
      ++number;
    }
    return number;
  }

  // Nothing in a mishap is taken on trust, since the student's code may have overwritten it.
  void add(Mishap mishap) {
    mishap.text.back() = '\0';
    Finding finding{std::min(mishap.kind, Kind::kTimeOut), with_real_name(mishap.text.data(), verdict_.submission),
                    find_line(folder_, mishap.calls)};
    if (const int rival = mishap.rival == 0 ? 0 : find_line(folder_, {&mishap.rival, 1}); rival > 0) {
      finding.message += fmt::format(" The other access is on line {}.", rival);
    }
    add(std::move(finding), mishap.case_number);
  }

  void add(Finding finding, int case_number) {
    if (std::ranges::count(verdict_.findings, finding.kind, &Finding::kind) > 0) return;
    if (case_number >= 0 && case_number < verdict_.cases) finding.shape = exercise_.describe(cases_[case_number]);
    verdict_.findings.push_back(std::move(finding));
  }

 private:
  Verdict& verdict_;
  const Exercise& exercise_;
  const fs::path& folder_;
  std::vector<Problem> cases_;
};

// For a worker that has stopped short and left no word of why.
Finding describe_ending(const ProcessResult& result, const CheckOptions& options) {
  if (result.ending == Ending::kTimedOut) {
    return {Kind::kTimeOut, fmt::format("it was still waiting after {} seconds.", seconds_by_the_clock(options))};
  }
  if (result.ending == Ending::kTooMuchOutput) {
    return {Kind::kTimeOut, fmt::format("it was stopped once it had printed {}.", format_bytes(kMostPrintedBytes))};
  }
  if (result.ending == Ending::kSignalled) {
    return {Kind::kCrash, fmt::format("its process was ended by signal {}.", result.code)};
  }
  return {Kind::kCrash, fmt::format("it ended its process, with exit code {}.", result.code)};
}

void run_and_judge(Verdict& verdict, const fs::path& folder, const CheckOptions& options) {
  const ProcessResult result = run_worker(*verdict.submission.exercise, folder, options);
  std::ifstream mishaps(folder / kMishapsName, std::ios::binary);
  if (!mishaps && result.ending != Ending::kStopped) {
    throw std::runtime_error("the process that runs a submission could not start: " + result.output);
  }
  verdict.printed = result.output;

  Report report(verdict, folder);
  const int finished = report.judge_cases(options.seed);
  std::optional<Mishap> suspicion;
  std::optional<Mishap> failure;
  for (Mishap mishap; !failure && read_into(mishaps, &mishap, sizeof(mishap));) {
    (mishap.is_suspicion ? suspicion : failure) = mishap;
  }
  if (failure) {
    report.add(*failure);
  } else if (finished < verdict.cases || !result.succeeded()) {
    report.add(describe_ending(result, options), finished);
  }
  if (suspicion && !verdict.passed()) report.add(*suspicion);
}

}  // namespace

Verdict check(const fs::path& file, const fs::path& folder, const CheckOptions& options) {
  Verdict verdict{{file, {}, options.exercise}};
  try {
    verdict.submission = read_submission(file, options.exercise);
    compile(verdict.submission, folder, options.build);
  } catch (const CompileError& error) {
    verdict.findings.push_back({Kind::kCompileError, error.what(), error.line});
    if (const Exercise* exercise = verdict.submission.exercise) verdict.cases = std::ssize(cases_of(*exercise));
    return verdict;
  }
  run_and_judge(verdict, folder, options);
  return verdict;
}

}  // namespace engine::lab
