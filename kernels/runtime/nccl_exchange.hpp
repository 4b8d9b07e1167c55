#pragma once

#include <memory>

#include "core/train/exchange.hpp"

namespace engine::gpu {

// For a real GPU. Every rank must call it. Throws Unavailable if there is no NCCL.
std::unique_ptr<Exchange> make_nccl_exchange(Team& team, Device& device);

}  // namespace engine::gpu
