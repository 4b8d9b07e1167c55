#include "tools/lab/compile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/error.hpp"
#include "tools/lab/embedded.hpp"
#include "tools/lab/finding.hpp"
#include "tools/lab/rewrite.hpp"

namespace engine::lab {
namespace {

namespace fs = std::filesystem;
using Command = std::vector<std::string>;

constexpr double kMostSeconds = 120;
constexpr Index kMostMemoryBytes = Index{2} << 30;
constexpr Index kMostFileBytes = Index{64} << 20;
constexpr Index kMostOutputBytes = Index{64} << 10;
constexpr int kLinesShown = 24;
constexpr std::string_view kCallerName = "engine-caller";

void write(const fs::path& path, std::string_view text) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush)) throw std::runtime_error(fmt::format("cannot write {}.", path.string()));
}

// The entry, which calls the student's function. Fields are set by name, so their order is the student's affair.
std::string caller_of(const Exercise& exercise) {
  std::string fields;
  std::vector<std::string> arguments;
  arguments.reserve(exercise.tensors.size() + exercise.sizes.size());
  for (const Tensor& tensor : exercise.tensors) {
    arguments.push_back(
        fmt::format("static_cast<{}>(engine_call.tensors[{}])", tensor.pointer_type(), arguments.size()));
  }
  for (std::size_t at = 0; at < exercise.sizes.size(); ++at) {
    const std::string size = fmt::format("engine_call.sizes[{}]", at);
    if (exercise.shape_type.empty()) arguments.push_back(size);
    if (!exercise.shape_type.empty()) fields += fmt::format("engine_shape.{} = {}; ", exercise.sizes[at], size);
  }
  if (!exercise.shape_type.empty()) {
    fields = fmt::format("{} engine_shape{{}}; {}", exercise.shape_type, fields);
    arguments.emplace_back("engine_shape");
  }
  return fmt::format(R"(
#line 1 "{}"
extern "C" __attribute__((visibility("default")))
const char* {}(const engine::lab::Arguments& engine_call, void* engine_stream) {{
  return engine::lab::run_in_turn(engine_stream, [&] {{ {}::{}({}); }});
}}
)",
                     kCallerName, kEntrySymbol, fields, exercise.function, fmt::join(arguments, ", "));
}

// The compilers that built this program, unless the environment names others.
std::string compiler_for(DeviceKind kind) {
  const char* variable = kind == DeviceKind::kGpu ? "ENGINE_NVCC" : "ENGINE_CXX";
  const char* named = std::getenv(variable);
  return named != nullptr ? named : kind == DeviceKind::kGpu ? ENGINE_BUILT_WITH_NVCC : ENGINE_BUILT_WITH_CXX;
}

Command words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::vector<Command> prepare_for_gpu(const Submission& submission, const fs::path& folder,
                                     const BuildOptions& options) {
  write(folder / "module.cu", fmt::format("#include \"kernels/lab/on_gpu.hpp\"\n#line 1 \"{}\"\n{}\n{}", kSourceName,
                                          submission.text, caller_of(*submission.exercise)));
  return {
      words_of(fmt::format("-std=c++20 -O3 -lineinfo -arch=sm_{} --expt-relaxed-constexpr -w -shared "
                           "-Xcompiler -fPIC,-fvisibility=hidden -I . -I beside module.cu -o {}",
                           options.compute_capability, kModuleName))};
}

std::vector<Command> prepare_for_emulator(const Submission& submission, const fs::path& folder,
                                          const BuildOptions& options) {
  for (const char* header : {"cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_functions.h",
                             "device_launch_parameters.h", "math_constants.h", "vector_types.h"}) {
    write(folder / header, "");
  }
  write(folder / "module.cpp",
        fmt::format("#include \"kernels/lab/on_emulator.hpp\"\n#line 1 \"{}\"\n{}\n{}", kSourceName,
                    rewrite_for_host(submission.text), caller_of(*submission.exercise)));
  // The linker puts what has a value first, and this file's other variable last. Each keeps a margin clear.
  write(folder / "margins.cpp", fmt::format("alignas(65536) thread_local char {} = 1;\n"
                                            "alignas(65536) thread_local char engine_lab_margin[32768];\n",
                                            kAnchorSymbol));
  // The two errors are things that nvcc would refuse or survive, and that the host would do the opposite with.
  const std::string language =
      "-std=c++20 -fPIC -fvisibility=hidden -fno-strict-aliasing -fno-threadsafe-statics -U_FORTIFY_SOURCE "
      "-Wno-narrowing -Wno-register -Wno-deprecated -Werror=vla -Werror=return-type -I . -iquote beside";
  // Linking is a step of its own, so that no sanitizer's library comes in. This program defines what they call.
  return {words_of(fmt::format("{} {} -c module.cpp", language, options.is_checked ? ENGINE_CHECKED_OPTIONS : "-O2")),
          words_of(fmt::format("-std=c++20 -fPIC -shared module.o margins.cpp -o {}", kModuleName))};
}

// g++ writes NAME:12:3: error, and nvcc writes NAME(12): error.
int line_of(const std::string& diagnostic) {
  if (!diagnostic.starts_with(kSourceName) || diagnostic.size() == kSourceName.size()) return 0;
  return static_cast<int>(std::strtol(&diagnostic[kSourceName.size() + 1], nullptr, 10));
}

[[noreturn]] void reject(const Submission& submission, const std::string& output, DeviceKind kind) {
  std::istringstream lines(output);
  std::string shown;
  int count = 0;
  int first_line = 0;
  bool is_in_caller = false;
  bool lacks_some_cuda = false;
  for (std::string line; count < kLinesShown && std::getline(lines, line);) {
    const bool is_error = line.find("error") != std::string::npos && !line.starts_with(' ');
    if (is_error && line.starts_with(kCallerName)) {
      is_in_caller = true;
      break;
    }
    if (line.starts_with(kCallerName)) continue;
    if (first_line == 0 && (is_error || line.ends_with("required from here"))) first_line = line_of(line);
    for (const char* sign : {"'cuda", "'__", "cuda_", "mma.h", "cooperative_groups", "thrust/", "cub/", "cublas"}) {
      lacks_some_cuda |= is_error && line.find(sign) != std::string::npos;
    }
    shown += line + '\n';
    ++count;
  }
  if (is_in_caller && first_line == 0) {
    shown = fmt::format("the file must close all its braces, keep the starter's types, and define\n  {}\n",
                        submission.exercise->signature());
  } else if (kind == DeviceKind::kEmulator && lacks_some_cuda) {
    shown += "The emulator offers only part of CUDA. docs/lab.md lists it.\n";
  }
  if (shown.ends_with('\n')) shown.pop_back();
  throw CompileError(with_real_name(shown, submission), first_line);
}

}  // namespace

void compile(const Submission& submission, const fs::path& folder, const BuildOptions& options) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name.ends_with(".hpp")) write(folder / file.name, file.text);
  }
  write(folder / kSourceName, submission.text);  // for the compiler to quote from
  fs::create_directory_symlink(fs::absolute(submission.path).parent_path(), folder / "beside");

  const bool is_for_gpu = options.kind == DeviceKind::kGpu;
  const std::string compiler = compiler_for(options.kind);
  for (Command step : (is_for_gpu ? prepare_for_gpu : prepare_for_emulator)(submission, folder, options)) {
    step.insert(step.begin(), {"env", "LC_ALL=C", "TMPDIR=.", compiler});
    const ProcessResult result =
        run_process(with_limits(kMostMemoryBytes, step), {folder, kMostSeconds, kMostOutputBytes, options.should_stop});
    if (result.succeeded()) continue;
    constexpr int kCannotRun = 126;  // and 127 if it is not found
    if (result.ending == ProcessResult::Ending::kExited && result.code >= kCannotRun &&
        result.output.starts_with("env:")) {
      throw Unavailable(fmt::format("the compiler {} cannot be run. Install it, or name another in {}.", compiler,
                                    is_for_gpu ? "ENGINE_NVCC" : "ENGINE_CXX"));
    }
    if (result.ending == ProcessResult::Ending::kTimedOut) {
      throw CompileError(fmt::format("the compiler was stopped after {} seconds.", kMostSeconds));
    }
    reject(submission, result.output, options.kind);
  }
}

std::vector<std::string> with_limits(Index memory_bytes, const std::vector<std::string>& command) {
  Command limited{"prlimit", fmt::format("--data={}", memory_bytes), fmt::format("--fsize={}", kMostFileBytes),
                  "--core=0", "--"};
  limited.insert(limited.end(), command.begin(), command.end());
  return limited;
}

std::string with_real_name(std::string text, const Submission& submission) {
  const std::string name = submission.path.filename().string();
  for (std::size_t at = 0; (at = text.find(kSourceName, at)) != std::string::npos; at += name.size()) {
    text.replace(at, kSourceName.size(), name);
  }
  return text;
}

}  // namespace engine::lab
