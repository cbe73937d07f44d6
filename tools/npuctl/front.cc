// bin/npuctl. `exec` starts every gated test, so it is served here, by a
// program that loads nothing but libc. All else goes on to libexec/npud/npuctl.

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <new>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/os/errors.h"
#include "common/os/file.h"
#include "tools/npuctl/common/command_line.h"
#include "tools/npuctl/common/terminal.h"
#include "tools/npuctl/exec/flags.h"

int main(int argc, char** argv) try {
  if (argc > 1 && std::string_view(argv[1]) == "exec") {
    npud::CommandLine line({argv, static_cast<size_t>(argc)});
    npud::AddExec(line);
    return line.Execute();
  }
  const auto whole = npud::InstalledPath("libexec/npud/npuctl");
  if (!whole.ok()) return npud::npuctl::Fail(whole.status());
  execv(whole->c_str(), argv);
  const char* cause = std::strerror(errno);
  return npud::npuctl::Fail(absl::InvalidArgumentError(absl::StrCat(
      "cannot run ", npud::Quoted(whole->native()),
      ", which has every subcommand but exec: ", cause,
      "; reinstall npud, or link to npuctl instead of copying it")));
} catch (const std::bad_alloc&) {
  return npud::npuctl::Fail(npud::ErrnoError(ENOMEM, "out of memory"));
}
