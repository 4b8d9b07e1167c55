// A web server on loopback, which has one file at every path but /missing. /moved redirects to it.
#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "core/io/descriptor.hpp"
#include "core/tensor_type.hpp"

namespace engine::test {

class Mirror {
 public:
  explicit Mirror(std::string file);
  ~Mirror();

  std::string url(const std::string& path = "/file") const;

  std::atomic<Index> max_reply_bytes = Index{1} << 40;  // of the file. After them it hangs up,
  std::atomic<bool> stalls = false;                     // or else waits for the client to
  std::atomic<bool> takes_ranges = true;
  std::atomic<Index> claimed_bytes;
  std::atomic<int> requests = 0;

 private:
  void answer(int client);

  std::string file_;
  Descriptor socket_;
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace engine::test
