#include "tools/firmware/vfio_user.h"

#include <linux/vfio.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/os/unix_socket.h"
#include "tools/firmware/wire.h"

namespace npud::firmware {
namespace {

enum Command : uint16_t {
  kVersion = 1,
  kDmaMap = 2,
  kDmaUnmap = 3,
  kDeviceInfo = 4,
  kRegionInfo = 5,
  kInterruptInfo = 7,
  kSetInterrupts = 8,
  kRead = 9,
  kWrite = 10,
  kReset = 13,
};

struct Header {
  uint16_t id, command;
  uint32_t size, flags, error;
};
constexpr uint32_t kIsReply = 1;
constexpr uint32_t kWantsNoReply = 0x10;
constexpr uint32_t kIsError = 0x20;

constexpr uint32_t kLargestMessage = 2 << 20;
constexpr size_t kMostFds = 16;

// Reads exactly `bytes`, and adds any descriptors that come with them.
absl::Status Receive(int socket, std::string& bytes,
                     std::vector<UniqueFd>& fds) {
  if (bytes.empty()) return absl::OkStatus();
  iovec data = {bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFds * sizeof(int))> control;
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  if (recvmsg(socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) !=
      std::ssize(bytes)) {
    return absl::UnavailableError("QEMU has gone");
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
    const std::string_view numbers(
        reinterpret_cast<const char*>(CMSG_DATA(rights)),
        rights->cmsg_len - CMSG_LEN(0));
    for (size_t at = 0; at < numbers.size(); at += sizeof(int)) {
      fds.emplace_back(Unpack<int>(numbers, at));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status VfioUserServer::ServeOne(
    std::chrono::steady_clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      deadline - std::chrono::steady_clock::now());
  pollfd readable = {.fd = connection_.get(), .events = POLLIN};
  if (poll(&readable, 1,
           static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX))) <=
      0) {
    return absl::OkStatus();
  }

  std::vector<UniqueFd> fds;
  std::string bytes(sizeof(Header), 0);
  NPUD_RETURN_IF_ERROR(Receive(connection_.get(), bytes, fds));
  const auto header = Unpack<Header>(bytes);
  if (header.size < sizeof(Header) || header.size > kLargestMessage) {
    return absl::InvalidArgumentError("the peer does not speak vfio-user");
  }
  bytes.resize(header.size - sizeof(Header));
  NPUD_RETURN_IF_ERROR(Receive(connection_.get(), bytes, fds));

  const Reply reply = Handle(header.command, bytes, fds);
  if ((header.flags & kWantsNoReply) != 0) return absl::OkStatus();
  const Header answer = {
      header.id, header.command,
      static_cast<uint32_t>(sizeof(Header) + reply.body.size()),
      kIsReply | (reply.error != 0 ? kIsError : 0), reply.error};
  return SendPacket(connection_.get(), Pack(answer) + reply.body, reply.fd)
      .status();
}

VfioUserServer::Reply VfioUserServer::Handle(uint16_t command,
                                             std::string_view body,
                                             std::vector<UniqueFd>& fds) {
  const auto index = Unpack<uint32_t>(body, 8);
  switch (command) {
    case kVersion:
      return {
          Words({Unpack<uint32_t>(body)}) +
          absl::StrCat(R"({"capabilities":{"max_msg_fds":)", kMostFds, "}}") +
          '\0'};
    case kDmaMap:
      return MapRam(fds);
    case kDmaUnmap:
      return {std::string(body)};
    case kDeviceInfo:
      return {Words({16, VFIO_DEVICE_FLAGS_RESET | VFIO_DEVICE_FLAGS_PCI,
                     VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS})};
    case kRegionInfo:
      return DescribeRegion(index);
    case kInterruptInfo:
      return {Words({16, VFIO_IRQ_INFO_EVENTFD, index,
                     index == VFIO_PCI_MSIX_IRQ_INDEX ? kVectors : 0})};
    case kSetInterrupts:
      return SetInterrupts(body, fds);
    case kRead:
    case kWrite:
      return Access(body, command == kWrite);
    case kReset:
      return {};
    default:
      return {.error = ENOSYS};
  }
}

// The first descriptor is all of the RAM, and the rest are parts of it.
VfioUserServer::Reply VfioUserServer::MapRam(const std::vector<UniqueFd>& fds) {
  if (fds.empty() || !ram_.bytes().empty()) return {};
  const int fd = fds.front().get();
  auto ram =
      Mapping::Create(fd, lseek(fd, 0, SEEK_END), Mapping::Access::kReadWrite);
  if (!ram.ok()) return {.error = ENOMEM};
  ram_ = *std::move(ram);
  npu_.iommu().set_ram(ram_.bytes());
  return {};
}

VfioUserServer::Reply VfioUserServer::DescribeRegion(uint32_t index) const {
  const auto& bars = npu_.hardware().part.bar_sizes;
  vfio_region_info info = {.argsz = sizeof(info), .index = index};
  if (index < bars.size()) info.size = bars[index];
  if (index == VFIO_PCI_CONFIG_REGION_INDEX) info.size = ConfigSpace::kSize;
  if (info.size > 0)
    info.flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
  if (index != kSramBar) return {Pack(info)};
  info.flags |= VFIO_REGION_INFO_FLAG_MMAP;
  return {Pack(info), sram_};
}

VfioUserServer::Reply VfioUserServer::SetInterrupts(
    std::string_view body, std::vector<UniqueFd>& fds) {
  struct Request {
    uint32_t size, flags, index, start, count;
  };
  const auto request = Unpack<Request>(body);
  if (request.index != VFIO_PCI_MSIX_IRQ_INDEX ||
      (request.flags & VFIO_IRQ_SET_ACTION_TRIGGER) == 0) {
    return {};
  }
  // A count of 0 turns them all off, and so does a missing descriptor its own.
  fds.resize(request.count == 0 ? kVectors : std::min(request.count, kVectors));
  if (request.start + fds.size() > kVectors) return {.error = EINVAL};
  std::ranges::move(fds, npu_.hardware().interrupts.begin() + request.start);
  return {};
}

VfioUserServer::Reply VfioUserServer::Access(std::string_view body,
                                             bool write) {
  struct Request {
    uint64_t offset;
    uint32_t region, count;
  };
  const auto request = Unpack<Request>(body);
  const std::string_view data =
      body.substr(std::min(sizeof(request), body.size()));
  const Register at = {request.region, static_cast<uint32_t>(request.offset)};
  std::string read;
  if (request.region == VFIO_PCI_CONFIG_REGION_INDEX) {
    npu_.config().Write(request.offset, data);
    read = npu_.config().Read(request.offset, request.count);
  } else if (request.region == kSramBar || request.count > sizeof(uint64_t)) {
    return {.error = EINVAL};  // QEMU has the SRAM mapped.
  } else if (write) {
    npu_.WriteRegister(at, Unpack<uint64_t>(data));
  } else {
    read = Pack(npu_.ReadRegister(at));
  }
  read.resize(write ? 0 : request.count);
  return {Pack(request) + read};
}

}  // namespace npud::firmware
