#include "tools/ranks/job.hpp"

#include <fmt/format.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/error.hpp"
#include "core/io/number.hpp"
#include "core/module.hpp"
#include "kernels/devices.hpp"

namespace engine::job {
namespace {

Team* the_team = nullptr;

int count_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? parse_number<int>(value).value_or(0) : 0;
}

// 0 with no launcher. One task of srun's is how people get a shell, or a GPU, and is not a job of one rank.
int launched_ranks() {
  if (count_in("ENGINE_NO_MPI") != 0) return 0;
  if (const int ranks = count_in("OMPI_COMM_WORLD_SIZE")) return ranks;
  const int tasks = std::max(count_in("SLURM_STEP_NUM_TASKS"), count_in("PMI_SIZE"));
  return tasks > 1 ? tasks : 0;
}

}  // namespace

void join() {
  const int launched = launched_ranks();
  if (launched == 0) return;
  the_team = reinterpret_cast<Team* (*)()>(load_module("mpi", "MPI", "Install Open MPI, or run with no launcher."))();
  if (membership().ranks != launched) {
    throw Unavailable(
        fmt::format("{} processes were launched, but MPI finds {}. Use the mpirun of the MPI that this program was "
                    "built with, or srun --mpi=pmix.",
                    launched, membership().ranks));
  }
  if (!is_rank_0() && std::freopen("/dev/null", "w", stdout) == nullptr) throw Unavailable("cannot open /dev/null.");
}

Team* team() { return the_team; }

Membership membership() { return the_team != nullptr ? the_team->membership() : Membership{}; }

void require_same_run(const std::string& description) {
  std::array<char, 512> own{};
  description.copy(own.data(), own.size() - 1);
  if (const auto first = from_rank_0(own); first != own) {
    throw BadInput(
        fmt::format("the ranks must train alike.\nRank 0 has {}.\nThis has   {}.", first.data(), description));
  }
}

std::unique_ptr<Exchange> open_exchange(Device& device) {
  if (the_team == nullptr) return nullptr;
  return device.kind() == DeviceKind::kGpu ? cuda_module(DeviceKind::kGpu).make_nccl_exchange(*the_team, device)
                                           : make_host_exchange(*the_team, device);
}

std::string await_turn_to_complain() {
  if (is_rank_0()) return "";
  std::this_thread::sleep_for(std::chrono::seconds(3));
  return fmt::format("rank {}: ", membership().rank);
}

void leave(int status, bool failed) {
  if (the_team != nullptr) the_team->leave(failed ? status : 0);
}

}  // namespace engine::job
