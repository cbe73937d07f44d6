#include "common/os/tcp_address.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"

namespace npud {

absl::StatusOr<TcpAddress> ParseTcpAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  int port = 0;
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                          .ai_family = bracketed ? AF_INET6 : AF_INET,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (colon == std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 1 ||
      port > 65535 ||
      getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found) !=
          0) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(address),
        " is not a numeric address and port; use one such as 127.0.0.1:9464"));
  }
  return TcpAddress(found, freeaddrinfo);
}

}  // namespace npud
