#include "tests/support/mirror.hpp"

#include <arpa/inet.h>
#include <doctest/doctest.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <cstdlib>

namespace engine::test {

Mirror::Mirror(std::string file)
    : claimed_bytes(std::ssize(file)), file_(std::move(file)), socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  setenv("no_proxy", "127.0.0.1", 1);  // or libcurl would ask the user's proxy
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* any = reinterpret_cast<sockaddr*>(&address);
  REQUIRE((bind(socket_.get(), any, size) == 0 && listen(socket_.get(), 4) == 0 &&
           getsockname(socket_.get(), any, &size) == 0));
  port_ = ntohs(address.sin_port);
  thread_ = std::jthread([this] {
    while (true) {
      const Descriptor client(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (client.get() < 0) return;
      answer(client.get());
    }
  });
}

Mirror::~Mirror() { shutdown(socket_.get(), SHUT_RDWR); }  // which ends the wait for a client

std::string Mirror::url(const std::string& path) const { return fmt::format("http://127.0.0.1:{}{}", port_, path); }

void Mirror::answer(int client) {
  std::string request;
  char letter = 0;
  while (!request.ends_with("\r\n\r\n") && read(client, &letter, 1) == 1) request += letter;
  ++requests;
  const auto reply = [&](const std::string& status, Index length, const std::string& body = "") {
    const std::string text =
        fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", status, length, body);
    send(client, text.data(), text.size(), MSG_NOSIGNAL);
  };
  if (request.starts_with("GET /missing ")) return reply("404 Not Found", 0);
  if (request.starts_with("GET /moved ")) return reply("302 Found\r\nLocation: " + url(), 0);

  constexpr std::string_view kRange = "Range: bytes=";
  const std::size_t range = takes_ranges ? request.find(kRange) : std::string::npos;
  const Index first = range != std::string::npos ? std::stol(request.substr(range + kRange.size())) : 0;
  const Index size = claimed_bytes;
  if (first >= size) return reply(fmt::format("416 Range Not Satisfiable\r\nContent-Range: bytes */{}", size), 0);
  reply(
      first > 0 ? fmt::format("206 Partial Content\r\nContent-Range: bytes {}-{}/{}", first, size - 1, size) : "200 OK",
      size - first, file_.substr(first, max_reply_bytes));
  while (stalls && read(client, &letter, 1) == 1) continue;
}

}  // namespace engine::test
