#include "client/gate/handover.h"

#include <alloca.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <span>
#include <string_view>

#include "client/gate/link.h"
#include "client/gate/mark.h"
#include "client/gate/next.h"
#include "client/gate/open_files.h"
#include "client/gate/settings.h"
#include "client/gate/system.h"
#include "client/gate/table.h"

namespace npud::gate {
namespace {

// The pid, then each hold's id, descriptor and handle; a space after each.
constexpr char kHoldsVariable[] = "NPUD_GATE_HOLDS";
constexpr size_t kNumberBytes = 21;
// Far above any NPU's limit.
constexpr size_t kMaxHolds = 256;

// A real context.
struct Hold {
  uint64_t id = 0;
  // The descriptor that it will have after an exec, or -1.
  int fd = -1;
  uint32_t handle = 0;
  Context* context = nullptr;
};

char* Put(char* out, uint64_t number) {
  out = std::to_chars(out, out + kNumberBytes, number).ptr;
  *out++ = ' ';
  return out;
}

template <typename Number>
bool Take(std::string_view& text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end == text.end()) return false;
  text = {end + 1, text.end()};
  return true;
}

// `out` has room for the name and 1 + 3 * holds.size() numbers.
void WriteVariable(char* out, std::span<const Hold> holds) {
  out = std::ranges::copy(std::string_view(kHoldsVariable), out).out;
  *out++ = '=';
  out = Put(out, getpid());
  for (const Hold& hold : holds) {
    if (hold.fd >= 0) out = Put(Put(Put(out, hold.id), hold.fd), hold.handle);
  }
  *out = '\0';
}

// Each counts as in use until the caller ends that, so none is swapped out.
std::span<Hold> TakeHolds(std::span<Hold> storage) {
  Table table;
  table.RemoveVanished();
  size_t count = 0;
  for (Context& context : table) {
    if (!context.listed() || context.real.booking == 0 ||
        count == storage.size())
      continue;
    ++context.state;
    const int survivor = FindDescriptor([&](int fd) {
      return !ClosesOnExec(fd) && IsSameOpenFile(context.fd, fd);
    });
    storage[count++] = {context.real.booking, survivor, context.real.handle,
                        &context};
  }
  return storage.first(count);
}

// The new program has no recipe for it, so it is firm.
void Adopt(const Hold& hold) {
  Mark booking(hold.id, Marked::kBooking);
  Table table;
  Context* context = table.Add(hold.fd);
  if (context == nullptr) return;
  context->handle = hold.handle;
  context->real = {
      .booking = hold.id, .mark = booking.Release(), .handle = hold.handle};
  context->firm = true;
  context->state = Context::kListed;
  table.Report(Request::Type::kFirm, hold.id);
}

void TellOfEnding(Link& link, Request::Type type, std::span<const Hold> holds) {
  const PreserveThreadState preserved;
  for (const Hold& hold : holds) {
    if (hold.fd < 0) link.Tell(type, hold.id);
  }
}

}  // namespace

int ExecWithHolds(ExecFunction exec, const void* call,
                  char* const* environment) {
  PreserveThreadState preserved;
  Hold storage[kMaxHolds];
  const std::span<Hold> holds = TakeHolds(storage);

  // An exec may be called where malloc may not.
  auto* variable = static_cast<char*>(alloca(
      sizeof(kHoldsVariable) + 1 + (1 + 3 * holds.size()) * kNumberBytes));
  WriteVariable(variable, holds);
  size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  auto* extended = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  extended[0] = variable;
  *std::copy_n(environment, count, extended + 1) = nullptr;
  const bool any_survive =
      std::ranges::any_of(holds, [](const Hold& h) { return h.fd >= 0; });

  Link link(StartupSettings());
  SendReports(link);
  TellOfEnding(link, Request::Type::kEndsAtHangUp, holds);
  const int result =
      preserved.Result(exec(call, any_survive ? extended : environment));
  TellOfEnding(link, Request::Type::kCreated, holds);
  for (const Hold& hold : holds) --hold.context->state;
  return result;
}

void AdoptHolds() {
  const char* value = std::getenv(kHoldsVariable);
  if (value == nullptr) return;
  const PreserveThreadState preserved;
  std::string_view text = value;
  pid_t pid = 0;
  if (Take(text, pid) && pid == getpid()) {
    Hold hold;
    while (Take(text, hold.id) && Take(text, hold.fd) &&
           Take(text, hold.handle)) {
      Adopt(hold);
    }
    SendReports();
  }
  (*next_unsetenv)(kHoldsVariable);
}

}  // namespace npud::gate
