#include <gtest/gtest.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/loop/event_loop.h"
#include "common/loop/packet_channel.h"
#include "common/os/background.h"

namespace npud {
namespace {

class Loop : public testing::Test {
 protected:
  ~Loop() override {
    loop_->Call([this] { handles_.clear(); });
  }

  EventLoop::Callback Log(char c) {
    return [this, c] { log_ += c; };
  }
  void Keep(EventLoop::Handle handle) { handles_.push_back(std::move(handle)); }

  std::unique_ptr<EventLoop> loop_ = EventLoop::Create().value();
  std::vector<EventLoop::Handle> handles_;
  std::string log_;
};

TEST_F(Loop, TimersFireInOrderUnlessCancelled) {
  const absl::Time due = loop_->Now() + absl::Milliseconds(5);
  loop_->Call([&] {
    Keep(loop_->At(absl::InfiniteFuture(), Log('!')));
    Keep(loop_->At(due, Log('b')));
    Keep(loop_->At(due, Log('c')));
    Keep(loop_->At(due, [this] { loop_->Stop(); }));
    Keep(loop_->At(absl::InfinitePast(), Log('a')));
    const EventLoop::Handle dropped = loop_->At(due, Log('!'));
  });
  loop_->Run();
  EXPECT_EQ(log_, "abc");
  EXPECT_GE(loop_->Now(), due);
}

TEST_F(Loop, SoonFollowsTheCurrentCallback) {
  loop_->Call([this] {
    Keep(loop_->Soon([this] {
      Keep(loop_->Soon(Log('c')));
      log_ += 'b';
    }));
    log_ += 'a';
  });
  EXPECT_EQ(log_, "abc");
}

TEST_F(Loop, ARemovedWatchIsNotCalledThoughItWasReady) {
  const UniqueFd fds[] = {UniqueFd(eventfd(1, 0)), UniqueFd(eventfd(1, 0))};
  const auto remove_both = [this] {
    handles_.clear();
    log_ += 'a';
    loop_->Stop();
  };
  loop_->Call([&] {
    for (const UniqueFd& fd : fds) {
      Keep(loop_->Watch(fd.get(), EPOLLIN, remove_both).value());
    }
  });
  loop_->Run();
  EXPECT_EQ(log_, "a");
}

TEST_F(Loop, AnotherThreadCanSetATimerAndStopIt) {
  std::thread runner([this] { loop_->Run(); });
  loop_->Call([this] {
    Keep(loop_->After(absl::ZeroDuration(), Log('a')));
    loop_->Stop();
  });
  runner.join();
  EXPECT_EQ(log_, "a");
}

TEST_F(Loop, AManualClockStopsAtEachTimer) {
  loop_ = EventLoop::CreateManual();
  const absl::Time start = loop_->Now();
  absl::Time fired;
  loop_->Call([&] {
    Keep(loop_->After(absl::Hours(1), [&] { fired = loop_->Now(); }));
    Keep(loop_->After(absl::Hours(3), Log('!')));
  });
  loop_->Advance(absl::Hours(2));
  EXPECT_EQ(fired, start + absl::Hours(1));
  EXPECT_EQ(loop_->Now(), start + absl::Hours(2));
  EXPECT_EQ(log_, "");
}

TEST_F(Loop, SlowWorkRunsWithoutTheLock) {
  loop_->Call([this] {
    // This would deadlock under the lock.
    loop_->Offload(kSlowBytes + 1, [this] { loop_->Call(Log('b')); }, Log('c'));
    log_ += 'a';
  });
  AwaitBackground();
  EXPECT_EQ(log_, "abc");
}

TEST_F(Loop, AChannelKeepsWhatTheSocketHasNoRoomFor) {
  constexpr int kPackets = 2000;
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
  const auto text = [](int n) {
    return std::string(1000, ' ') + std::to_string(n);
  };
  std::optional<PacketChannel> sender, receiver;
  int received = 0;
  const auto on_packet = [&](const Packet& packet) {
    EXPECT_EQ(packet.bytes, text(received));
    if (++received == kPackets) receiver.reset();
  };
  const auto on_close = [&] {
    sender.reset();
    loop_->Stop();
  };
  loop_->Call([&] {
    sender.emplace(
        *loop_, UniqueFd(ends[0]),
        PacketChannel::Options{.max_packet_bytes = 2000, .on_close = on_close});
    receiver.emplace(*loop_, UniqueFd(ends[1]),
                     PacketChannel::Options{.max_packet_bytes = 2000,
                                            .on_packet = on_packet});
    for (int n = 0; n < kPackets; ++n) EXPECT_TRUE(sender->Send(text(n)));
  });
  loop_->Run();
  EXPECT_EQ(received, kPackets);
}

}  // namespace
}  // namespace npud
