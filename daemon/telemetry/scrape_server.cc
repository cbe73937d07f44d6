#include "daemon/telemetry/scrape_server.h"

#include <netdb.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/tcp_address.h"

namespace npud::daemon {
namespace {

constexpr size_t kMaxScrapes = 16;
constexpr size_t kMaxRequestBytes = 16 << 10;
constexpr absl::Duration kScrapeTimeout = absl::Seconds(10);

std::string Response(const char* status, const std::string& body) {
  return absl::StrCat(
      "HTTP/1.1 ", status,
      "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Connection: close\r\nContent-Length: ",
      body.size(), "\r\n\r\n", body);
}

// The first `searched` bytes are known to have none. Skipping them keeps a
// request that trickles in from costing quadratic time under the loop's lock.
bool HasEmptyLine(const std::string& request, size_t searched) {
  const size_t from = searched < 2 ? 0 : searched - 2;
  return request.find("\n\r\n", from) != std::string::npos ||
         request.find("\n\n", from) != std::string::npos;
}

}  // namespace

absl::StatusOr<UniqueFd> ListenForScrapes(const std::string& address) {
  NPUD_ASSIGN_OR_RETURN(const TcpAddress info, ParseTcpAddress(address));
  UniqueFd fd(
      socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (!fd.valid() ||
      setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(fd.get(), info->ai_addr, info->ai_addrlen) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError(
        errno, absl::StrCat("--metrics-listen needs another address than ",
                            Quoted(address)));
  }
  return fd;
}

ScrapeServer::ScrapeServer(EventLoop& loop, UniqueFd socket,
                           std::function<std::string()> render)
    : loop_(loop),
      render_(std::move(render)),
      listener_(Listener::Adopt(loop, std::move(socket))) {
  listener_->Accept([this](UniqueFd connection, const Peer&) {
    Serve(std::move(connection));
  });
}

void ScrapeServer::Serve(UniqueFd connection) {
  // So that silent connections cannot keep a scraper out.
  if (scrapes_.size() == kMaxScrapes) scrapes_.pop_front();
  const auto it = scrapes_.insert(scrapes_.end(), {std::move(connection)});
  it->timeout = loop_.After(kScrapeTimeout, [this, it] { scrapes_.erase(it); });
  Await(it, EPOLLIN, [this, it] { Read(it); });
}

void ScrapeServer::Await(Position scrape, uint32_t events,
                         EventLoop::Callback callback) {
  scrape->watch = {};
  auto watch = loop_.Watch(scrape->socket.get(), events, std::move(callback));
  if (watch.ok()) {
    scrape->watch = *std::move(watch);
  } else {
    scrapes_.erase(scrape);
  }
}

void ScrapeServer::Read(Position scrape) {
  std::array<char, 4096> bytes;
  const ssize_t size =
      recv(scrape->socket.get(), bytes.data(), bytes.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (size <= 0 || scrape->request.size() + size > kMaxRequestBytes) {
    scrapes_.erase(scrape);
    return;
  }
  const size_t searched = scrape->request.size();
  scrape->request.append(bytes.data(), size);
  if (!HasEmptyLine(scrape->request, searched)) return;
  scrape->unsent = Answer(scrape->request);
  Await(scrape, EPOLLOUT, [this, scrape] { Write(scrape); });
}

void ScrapeServer::Write(Position scrape) {
  std::string& unsent = scrape->unsent;
  const ssize_t size =
      send(scrape->socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (size < 0 || unsent.erase(0, size).empty()) scrapes_.erase(scrape);
}

std::string ScrapeServer::Answer(const std::string& untrusted) const {
  if (untrusted.starts_with("GET /metrics ") ||
      untrusted.starts_with("GET /metrics?")) {
    return Response("200 OK", render_());
  }
  return Response(
      untrusted.starts_with("GET ") ? "404 Not Found" : "501 Not Implemented",
      "npud serves only GET /metrics\n");
}

}  // namespace npud::daemon
