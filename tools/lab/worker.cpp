#include "tools/lab/worker.hpp"

#include <execinfo.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>
#include <utility>

#include "kernels/emulator/access.hpp"
#include "kernels/emulator/pages.hpp"
#include "kernels/fault.hpp"
#include "tools/lab/cases.hpp"
#include "tools/lab/compile.hpp"
#include "tools/lab/module.hpp"

namespace engine::lab {
namespace {

// A tensor on the device. On a GPU it lies between two bands that show a stray write; the emulator has its own guards.
class GuardedTensor {
 public:
  GuardedTensor(Device& device, const Tensor& tensor, DType dtype, const Bytes& contents)
      : name_(tensor.name),
        element_bytes_(size_of(dtype)),
        bytes_(std::ssize(contents)),
        band_(device.kind() == DeviceKind::kGpu ? kBandBytes : 0),
        buffer_(device.allocate(bytes_ + 2 * band_)) {
    Bytes whole(bytes_ + 2 * band_, kBandByte);
    std::ranges::copy(contents, whole.begin() + band_);
    device.upload<std::uint8_t>(buffer_.get(), whole);
  }

  std::byte* data() const { return buffer_.get() + band_; }

  // Throws KernelFault if a band was written.
  Bytes read(Device& device) const {
    const Bytes whole = device.download<std::uint8_t>(buffer_.get(), bytes_ + 2 * band_);
    for (Index at = 0; at < std::ssize(whole); ++at) {
      if ((at >= band_ && at < band_ + bytes_) || whole[at] == kBandByte) continue;
      throw KernelFault("", {FaultKind::kOutOfBounds, "out-of-bounds write", nullptr, nullptr, buffer_.get() + at});
    }
    return {whole.begin() + band_, whole.end() - band_};
  }

  // If the address is in or near this tensor, says which element it is. It allocates nothing.
  bool name_element(const void* address, std::span<char> text) const {
    const Index offset = static_cast<const std::byte*>(address) - data();
    const Index reach = band_ > 0 ? band_ : emulator::GuardedPages::kGuardBytes;
    if (offset < -reach || offset >= bytes_ + reach) return false;
    const Index element = (offset < 0 ? offset - element_bytes_ + 1 : offset) / element_bytes_;
    fmt::format_to_n(text.data(), text.size(), " That is {0}[{1}], and {0} has {2} element{3}.", name_, element,
                     bytes_ / element_bytes_, bytes_ == element_bytes_ ? "" : "s");
    return true;
  }

 private:
  static constexpr Index kBandBytes = Index{64} << 10;
  static constexpr std::uint8_t kBandByte = 0xff;

  std::string_view name_;
  Index element_bytes_;
  Index bytes_;
  Index band_;
  Buffer buffer_;
};

// What the signal handlers need.
struct {
  int mishaps = -1;
  const Module* module = nullptr;
  int case_number = -1;
  double seconds = 0;
  std::vector<GuardedTensor> tensors;
} progress;

// It allocates nothing.
class Note {
 public:
  template <class... Values>
  Note(Kind kind, fmt::format_string<Values...> format, Values&&... values)
      : mishap_{kind, false, progress.case_number} {
    fmt::format_to_n(mishap_.text.data(), mishap_.text.size() - 1, format, std::forward<Values>(values)...);
  }

  Note& at(CodeAddress code, CodeAddress rival = nullptr) {
    if (progress.module == nullptr) return *this;
    if (code != nullptr && depth_ < mishap_.calls.size()) mishap_.calls[depth_++] = progress.module->offset_of(code);
    if (rival != nullptr) mishap_.rival = progress.module->offset_of(rival);
    return *this;
  }

  Note& about(const void* address) {
    const std::size_t length = std::strlen(mishap_.text.data());
    const std::span<char> rest = std::span(mishap_.text).subspan(length, mishap_.text.size() - 1 - length);
    for (const GuardedTensor& tensor : progress.tensors) {
      if (tensor.name_element(address, rest)) break;
    }
    return *this;
  }

  void write_suspicion() {
    mishap_.is_suspicion = true;
    write_out();
  }

  [[noreturn]] void write_and_exit() const {
    write_out();
    _exit(1);
  }

 private:
  void write_out() const {
    [[maybe_unused]] const ssize_t written = write(progress.mishaps, &mishap_, sizeof(mishap_));
  }

  Mishap mishap_;
  std::size_t depth_ = 0;
};

Note describe_signal(int signal, const void* address) {
  if (signal == SIGPROF) {
    return {Kind::kTimeOut, "it was still running after {} seconds. Does a loop never end?", progress.seconds};
  }
  if (signal == SIGABRT) return {Kind::kCrash, "it aborted, as a failed assert does."};
  if (signal == SIGFPE) return {Kind::kCrash, "host code divides an integer by zero."};
  if (signal == SIGILL || signal == SIGTRAP) return {Kind::kCrash, "it reached a trap, or an illegal instruction."};
  return Note(Kind::kCrash,
              "host code touches memory that it cannot reach. Only a kernel that was launched with "
              "<<<...>>> can read or write device memory.")
      .about(address);
}

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  constexpr int kInterrupted = 2;  // after this handler and the system's way back from it
  Note note = describe_signal(signal, info->si_addr);
  std::array<void*, 64> calls{};
  const int depth = backtrace(calls.data(), calls.size());
  for (int at = kInterrupted; at < depth; ++at) note.at(static_cast<char*>(calls[at]) - (at == kInterrupted ? 0 : 1));
  note.write_and_exit();
}

void watch_for_signals(double seconds) {
  void* first_call = nullptr;
  backtrace(&first_call, 1);  // its first call loads a library, which a handler must not
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF})
    sigaction(signal, &action, nullptr);
  // The CPU's time, so that a busy machine gives the same verdict as an idle one.
  progress.seconds = seconds;
  const auto microseconds = static_cast<Index>(std::ceil(seconds * 1e6));
  const itimerval timer{.it_value = {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void run_case(Device& device, Module& module, const Exercise& exercise, const Problem& problem, const Arrays& inputs,
              const std::filesystem::path& results) {
  Arguments arguments = exercise.arguments_for(problem, Channels::kExact);
  progress.tensors.clear();
  for (std::size_t at = 0; at < exercise.tensors.size(); ++at) {
    const Tensor& tensor = exercise.tensors[at];
    const TensorType* type = tensor.type_in(problem);
    if (type == nullptr) continue;
    const Bytes contents = tensor.use == Tensor::Use::kWritten
                               ? unwritten_bytes(*type)
                               : to_bytes(to_channels_last(type->shape, inputs[tensor.index]));
    arguments.tensors[at] = progress.tensors.emplace_back(device, tensor, type->dtype, contents).data();
  }
  Call call;
  device.attach(call);
  module.start(call.stream, arguments);
  device.synchronize();

  std::string all;
  for (const GuardedTensor& tensor : progress.tensors) {
    const Bytes bytes = tensor.read(device);
    all.append(bytes.begin(), bytes.end());
  }
  std::ofstream(results, std::ios::binary) << all;
}

Kind kind_of(FaultKind kind) {
  if (kind == FaultKind::kOutOfBounds) return Kind::kOutOfBounds;
  if (kind == FaultKind::kRace) return Kind::kRace;
  return kind == FaultKind::kDivergence ? Kind::kDivergentBarrier : Kind::kCrash;
}

}  // namespace

// -fsanitize=bounds calls this for an index beyond an array's declared size, and then carries on.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" void __ubsan_handle_out_of_bounds(void* /*site*/, void* /*index*/) {
  static bool is_first = true;
  if (progress.mishaps < 0 || !std::exchange(is_first, false)) return;
  Note(Kind::kOutOfBounds, "an index lies outside the size that its array was declared with.")
      .at(emulator::caller())
      .write_suspicion();
}

void run_cases(Device& device, const Exercise& exercise, const std::filesystem::path& folder, std::uint64_t seed,
               double seconds) {
  progress.mishaps = open((folder / kMishapsName).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (progress.mishaps < 0) throw std::system_error(errno, std::generic_category(), folder.string());
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // or a crash would lose what the student has printed
  watch_for_signals(seconds);
  std::optional<Module> module;
  try {
    progress.module = &module.emplace(folder / kModuleName, device.kind(), true);
    for (const Problem& problem : cases_of(exercise)) {
      ++progress.case_number;
      run_case(device, *module, exercise, problem, inputs_of(problem, seed),
               folder / tensors_name(progress.case_number));
    }
  } catch (const KernelFault& error) {
    const Fault& fault = error.fault();
    std::string_view text = error.what();
    if (constexpr std::string_view kPrefix = "the kernel, "; text.starts_with(kPrefix))
      text.remove_prefix(kPrefix.size());
    Note(kind_of(fault.kind), "{}.", text).at(fault.code, fault.rival).about(fault.address).write_and_exit();
  } catch (const LaunchRefused& refusal) {
    Note(Kind::kLaunchRefused, "{}.", refusal.what()).at(refusal.code).write_and_exit();
  } catch (const CompileError& error) {
    Note(Kind::kCompileError, "{}", error.what()).write_and_exit();
  } catch (const std::exception& error) {
    const std::string_view text = error.what();
    const bool is_stray = text.find("illegal memory access") != text.npos || text.ends_with("cudaErrorIllegalAddress");
    Note(is_stray ? Kind::kOutOfBounds : Kind::kCrash, "{}", text).write_and_exit();
  }
  std::fflush(stdout);
  _exit(0);  // the student's static objects may hold memory of the device's
}

}  // namespace engine::lab
