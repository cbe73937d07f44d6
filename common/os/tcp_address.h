#ifndef NPUD_COMMON_OS_TCP_ADDRESS_H_
#define NPUD_COMMON_OS_TCP_ADDRESS_H_

#include <netdb.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace npud {

using TcpAddress = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

// Takes "127.0.0.1:9464" or "[::1]:9464". It looks no name up.
absl::StatusOr<TcpAddress> ParseTcpAddress(const std::string& address);

}  // namespace npud

#endif  // NPUD_COMMON_OS_TCP_ADDRESS_H_
