#include "common/os/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/os/errors.h"

namespace npud {
namespace {

std::vector<std::string> EnvironmentWith(
    const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!changes.contains(std::string(text.substr(0, text.find('='))))) {
      entries.emplace_back(text);
    }
  }
  for (const auto& [name, value] : changes) {
    entries.push_back(absl::StrCat(name, "=", value));
  }
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns an errno, or 0.
int AddActions(const SpawnOptions& options,
               posix_spawn_file_actions_t* actions) {
  int last = STDERR_FILENO;
  for (const auto& [theirs, ours] : options.descriptors) {
    const int error =
        ours == SpawnOptions::kNull
            ? posix_spawn_file_actions_addopen(actions, theirs, "/dev/null",
                                               O_RDWR, 0)
            : posix_spawn_file_actions_adddup2(actions, ours, theirs);
    if (error != 0) return error;
    last = std::max(last, theirs);
  }
  if (options.close_others) {
    const int error =
        posix_spawn_file_actions_addclosefrom_np(actions, last + 1);
    if (error != 0) return error;
  }
  if (options.directory.empty()) return 0;
  return posix_spawn_file_actions_addchdir_np(actions,
                                              options.directory.c_str());
}

}  // namespace

absl::StatusOr<pid_t> Spawn(std::vector<std::string> arguments,
                            const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
  };
  short flags = options.own_group ? POSIX_SPAWN_SETPGROUP : 0;
  if (options.blocked_signals) {
    flags |= POSIX_SPAWN_SETSIGMASK;
    posix_spawnattr_setsigmask(&attributes, &*options.blocked_signals);
  }
  posix_spawnattr_setflags(&attributes, flags);

  const std::string& program =
      options.program.empty() ? arguments.front() : options.program;
  std::vector<std::string> environment = EnvironmentWith(options.environment);
  pid_t pid = 0;
  int error = AddActions(options, &actions);
  if (error == 0) {
    error =
        posix_spawnp(&pid, program.c_str(), &actions, &attributes,
                     Pointers(arguments).data(), Pointers(environment).data());
  }
  if (error == 0) return pid;
  return ErrnoError(error, "cannot run " + Quoted(program));
}

}  // namespace npud
