// The edges that no end-to-end test reaches.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>

#include "absl/strings/match.h"
#include "common/os/errors.h"
#include "common/os/file.h"
#include "common/os/shared_memory.h"
#include "common/os/unix_socket.h"

namespace npud {
namespace {

TEST(ReadFile, HoldsAPipeToTheLimit) {
  for (const uint64_t limit : {4, 5}) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const UniqueFd reader(ends[0]);
    ASSERT_TRUE(WriteAll(UniqueFd(ends[1]).get(), "12345").ok());
    const auto bytes =
        ReadFile("/proc/self/fd/" + std::to_string(reader.get()), limit);
    EXPECT_EQ(bytes.value_or("refused"), limit == 5 ? "12345" : "refused");
  }
}

TEST(ErrnoError, BlamesTheFolderOnlyForItsOwnFaults) {
  const auto says = [](int error, const char* entry, const char* text) {
    return absl::StrContains(ErrnoError(error, "no", entry).message(), text);
  };
  EXPECT_TRUE(says(EROFS, "/run/a.sock", "the folder '/run' is read-only"));
  EXPECT_TRUE(says(EACCES, "a.sock", "the folder '.' is read-only or closed"));
  EXPECT_TRUE(says(EMFILE, "/run/a.sock", "ulimit -n"));
  EXPECT_FALSE(says(EMFILE, "/run/a.sock", "folder"));
  EXPECT_FALSE(says(EACCES, "", "folder"));
}

TEST(ListenUnix, NamesAMissingFolder) {
  const absl::Status status =
      ListenUnix("no-such-folder/a.sock", SOCK_STREAM).status();
  EXPECT_TRUE(
      absl::StrContains(status.message(), "'no-such-folder' does not exist"))
      << status;
}

// The sanitizers need more address space than any such limit leaves.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(ReadFile, RefusesWhatDoesNotFitInMemory) {
  rlimit before;
  ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
  const rlimit low = {256 << 20, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &low), 0);
  const absl::Status status = ReadFile("/dev/zero", 1 << 30).status();
  setrlimit(RLIMIT_AS, &before);
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
  EXPECT_TRUE(absl::StrContains(status.message(), "ulimit -v")) << status;
}
#endif

TEST(SharedMemory, ASealedCopyCanBeReadButIsNoBuffer) {
  const UniqueFd fd = CreateSealedCopy("abc").value();
  EXPECT_EQ(Mapping::Create(fd.get(), 3, Mapping::Access::kRead)->view(),
            "abc");
  EXPECT_FALSE(Mapping::Create(fd.get(), 3, Mapping::Access::kReadWrite).ok());
  EXPECT_FALSE(CheckSharedMemory(fd.get()).ok());
}

TEST(SharedMemory, AReadOnlyDescriptorIsNoBuffer) {
  const UniqueFd fd = CreateSharedMemory(10).value();
  EXPECT_EQ(CheckSharedMemory(fd.get()).value(), 10);
  EXPECT_NE(ftruncate(fd.get(), 5), 0);
  const std::string path = "/proc/self/fd/" + std::to_string(fd.get());
  const UniqueFd read_only(open(path.c_str(), O_RDONLY));
  ASSERT_TRUE(read_only.valid());
  EXPECT_FALSE(CheckSharedMemory(read_only.get()).ok());
}

TEST(Mapping, HasAGuardPageOnEitherSide) {
  const int page = getpagesize();
  const UniqueFd fd = CreateSharedMemory(4 * page).value();
  const Mapping mapping =
      Mapping::Create(fd.get(), page, Mapping::Access::kReadWrite).value();
  const UniqueFd sink(memfd_create("sink", 0));
  for (const int offset : {-page, 0, page}) {
    std::byte* const address = mapping.bytes().data() + offset;
    // Nothing else can be mapped there, and only the middle can be read.
    unsigned char resident;
    EXPECT_EQ(mincore(address, page, &resident), 0);
    EXPECT_EQ(write(sink.get(), address, 1), offset == 0 ? 1 : -1);
  }
  EXPECT_FALSE(
      Mapping::Create(fd.get(), SIZE_MAX, Mapping::Access::kRead).ok());
}

TEST(Packets, KeepTheirBoundsAndReportAnEmptyOrClosedSocket) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
  UniqueFd sender(ends[0]);
  const UniqueFd receiver(ends[1]);
  EXPECT_FALSE(ReceivePacket(receiver.get(), 4).value().has_value());
  const UniqueFd memory = CreateSharedMemory(7).value();
  ASSERT_TRUE(SendPacket(sender.get(), "12345").value());
  ASSERT_TRUE(SendPacket(sender.get(), "1234", memory.get()).value());
  sender = UniqueFd();

  EXPECT_TRUE(
      absl::IsInvalidArgument(ReceivePacket(receiver.get(), 4).status()));
  const Packet packet = ReceivePacket(receiver.get(), 4).value().value();
  EXPECT_EQ(packet.bytes, "1234");
  EXPECT_EQ(CheckSharedMemory(packet.fd.get()).value(), 7);
  EXPECT_EQ(fcntl(packet.fd.get(), F_GETFD), FD_CLOEXEC);
  EXPECT_TRUE(absl::IsUnavailable(ReceivePacket(receiver.get(), 4).status()));
  // An error, and no SIGPIPE.
  EXPECT_FALSE(SendPacket(receiver.get(), "x").ok());
}

}  // namespace
}  // namespace npud
