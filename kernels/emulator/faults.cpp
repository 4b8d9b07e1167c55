#include "kernels/emulator/faults.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "kernels/emulator/block_runner.hpp"

namespace engine::emulator {
namespace {

constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGFPE};
std::array<struct sigaction, kSignals.size()> earlier_actions;

void restore_earlier_actions() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_actions[i], nullptr);
}

void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  if (BlockRunner* runner = BlockRunner::active()) runner->fail_by_signal(signal, info->si_addr);
  // Not a kernel's fault. The instruction runs again, and meets the earlier handler.
  restore_earlier_actions();
}

// The start of what the compiler passes to its alignment handler.
struct AlignmentSite {
  const char* file;
  unsigned line;
  unsigned column;
  const void* type;
  unsigned char log2_alignment;
};

}  // namespace

FaultTrap::FaultTrap() {
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  // The handler leaves by switching fibers and never returns, so the signal must not be left blocked.
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &earlier_actions[i]);
}

FaultTrap::~FaultTrap() { restore_earlier_actions(); }

void FaultTrap::prepare_this_thread() {
  static thread_local std::vector<std::byte> memory(std::size_t{64} << 10);
  const stack_t stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
  sigaltstack(&stack, nullptr);
}

// -fsanitize=alignment calls this before a misaligned access. The host would allow most of them, and a GPU none.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" [[noreturn]] void __ubsan_handle_type_mismatch_v1_abort(void* data, void* address) {
  const auto& site = *static_cast<const AlignmentSite*>(data);
  const std::string reason =
      fmt::format("misaligned access at {}:{}: address {} is not a multiple of {}",
                  std::filesystem::path(site.file).filename().string(), site.line, address, 1 << site.log2_alignment);
  if (BlockRunner* runner = BlockRunner::active()) runner->fail({FaultKind::kCrash, reason, caller()});
  std::fprintf(stderr, "error: %s\n", reason.c_str());
  std::abort();
}

}  // namespace engine::emulator
