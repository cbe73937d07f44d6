#ifndef NPUD_DAEMON_TELEMETRY_SCRAPE_SERVER_H_
#define NPUD_DAEMON_TELEMETRY_SCRAPE_SERVER_H_

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/loop/event_loop.h"
#include "common/loop/listener.h"
#include "common/os/unique_fd.h"

namespace npud::daemon {

// `address` is numeric, such as "127.0.0.1:9464" or "[::1]:9464".
absl::StatusOr<UniqueFd> ListenForScrapes(const std::string& address);

// Answers `GET /metrics`, one request a connection, on the event loop.
// prometheus-cpp's own server would poll while npud is idle. A connection is
// dropped if its request is too long, if it is too slow, or for newer ones.
class ScrapeServer {
 public:
  // `socket` listens, and does not block.
  ScrapeServer(EventLoop& loop, UniqueFd socket,
               std::function<std::string()> render);

 private:
  struct Scrape {
    UniqueFd socket;
    std::string request;
    std::string unsent;
    EventLoop::Handle watch;
    EventLoop::Handle timeout;
  };
  using Position = std::list<Scrape>::iterator;

  void Serve(UniqueFd connection);
  void Await(Position scrape, uint32_t events, EventLoop::Callback callback);
  void Read(Position scrape);
  void Write(Position scrape);
  std::string Answer(const std::string& untrusted) const;

  EventLoop& loop_;

  const std::function<std::string()> render_;
  // The oldest first.
  std::list<Scrape> scrapes_;
  const std::unique_ptr<Listener> listener_;
};

}  // namespace npud::daemon

#endif  // NPUD_DAEMON_TELEMETRY_SCRAPE_SERVER_H_
