#include <link.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_system.h>

#include <cstring>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <system_error>

#include "absl/strings/str_join.h"
#include "common/amdxdna/refusal.h"
#include "common/os/file.h"
#include "tools/npuctl/selftest/direct_job.h"
#include "tools/npuctl/selftest/measure.h"
#include "tools/npuctl/selftest/probes.h"

namespace npud::selftest {
namespace {

// Twice any known limit.
constexpr size_t kMostContexts = 64;
constexpr char kOutOfTreeLimit[] =
    "/sys/module/amdxdna/parameters/context_limit";

// The real path of a loaded library, or nothing.
std::string FindLibrary(const char* name) {
  struct Search {
    const char* name;
    std::string path;
  } search = {name};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& [name, path] = *static_cast<Search*>(data);
        if (std::strstr(info->dlpi_name, name) != nullptr)
          path = info->dlpi_name;
        return 0;
      },
      &search);
  std::error_code ignored;
  return std::filesystem::canonical(search.path, ignored);
}

// XRT's own descriptor, since some drivers refuse a second open.
class Driver {
 public:
  Driver() {
    struct stat info;
    while (fstat(fd_, &info) != 0 || !S_ISCHR(info.st_mode) ||
           major(info.st_rdev) != amdxdna::kAccelMajor) {
      if (++fd_ == 4096) throw std::runtime_error("XRT has not opened the NPU");
    }
    shape_ = Value(amdxdna::QueryArrayShape(ioctl, fd_));
  }

  int fd() const { return fd_; }
  uint32_t columns() const { return shape_.columns; }
  bool out_of_tree() const { return access(kOutOfTreeLimit, F_OK) == 0; }

  std::string Version() const {
    amdxdna::DrmVersion version = {};
    ioctl(fd_, amdxdna::kIoctlVersion, &version);
    return absl::StrCat(version.major, ".", version.minor);
  }

  uint32_t Count() const {
    return Value(amdxdna::CountContexts(ioctl, fd_, out_of_tree()));
  }

  std::set<int64_t> Pids() const {
    const auto list = amdxdna::ListContexts(ioctl, fd_);
    std::set<int64_t> pids;
    for (const auto& record : list.value) pids.insert(record.pid);
    return pids;
  }

  // Returns the errno, or 0 once it has destroyed the context again.
  int TryEmptyContext(uint32_t columns) const {
    amdxdna::Qos qos = {};
    amdxdna::CreateHwctx request = {.qos_p = reinterpret_cast<uintptr_t>(&qos),
                                    .max_opc = 2048,
                                    .num_tiles = columns * shape_.core_rows};
    if (ioctl(fd_, amdxdna::kIoctlCreateHwctx, &request) != 0) return errno;
    amdxdna::DestroyHwctx destroy = {.handle = request.handle};
    ioctl(fd_, amdxdna::kIoctlDestroyHwctx, &destroy);
    return 0;
  }

 private:
  template <typename T>
  static T Value(const amdxdna::Answer<T>& answer) {
    if (answer.ok()) return answer.value;
    throw std::system_error(answer.error, std::generic_category(),
                            "the driver answers no query");
  }

  int fd_ = 0;
  amdxdna::ArrayShape shape_ = {};
};

bool AcceptsUserPointers(const xrt::device& device) {
  const Mapping page = MapNewMemfd(1);
  try {
    const xrt::ext::bo wrapped(device, page.bytes().data(),
                               page.bytes().size());
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void Survey(const std::string& pci_address) {
  Put("xrt", FindLibrary("/libxrt_coreutil."));
  xrt::system::enumerate_devices();
  Put("plugin", FindLibrary("/libxrt_driver_xdna."));
  xrt::device device;
  Put("open_ms", Milliseconds([&] { device = xrt::device(pci_address); }));

  const Driver driver;
  Put("interface", driver.Version());
  Put("out_of_tree", driver.out_of_tree() ? 1 : 0);
  const auto usage = amdxdna::QueryContextUsage(ioctl, driver.fd());
  if (driver.out_of_tree()) {
    Put("limit", std::stoi(ReadFile(kOutOfTreeLimit, 64).value_or("0")));
  } else if (usage.ok()) {
    Put("limit", usage.value.limit);
  }
  Put("columns", driver.columns());
  Put("contexts", driver.Count());
  Put("pids", absl::StrJoin(driver.Pids(), ", "));
  Put("user_pointers", AcceptsUserPointers(device) ? 1 : 0);
}

void CreateEmptyContext(const std::string& pci_address) {
  const xrt::device device(pci_address);
  const Driver driver;
  // The usual width, which shares the partition of most designs.
  const int error = driver.TryEmptyContext(driver.columns() / 4 * 4);
  if (error == 0) return;
  throw std::system_error(error, std::generic_category(),
                          "the driver refuses an empty context");
}

void KeepAwake(int seconds) {
  const Driver driver;
  for (; seconds > 0; --seconds) {
    sleep(1);
    driver.Count();
  }
}

void ProbeQueries(xrt::device& device, const Workload& work) {
  const Driver driver;
  const size_t listed = driver.Pids().size();
  Put("before", driver.Count());
  {
    const xrt::hw_context context = ContextMaker(device, work)();
    Put("during", driver.Count());
    Put("ping_errno", amdxdna::PingFirmware(ioctl, driver.fd()));
    Put("listed", driver.Pids().size() > listed ? 1 : 0);
  }
  Put("after", driver.Count());
  Put("too_wide_errno", driver.TryEmptyContext(driver.columns() + 1));
}

void ProbeLimit(xrt::device& device, const Workload& work) {
  const Driver driver;
  const auto create = ContextMaker(device, work);
  std::vector<xrt::hw_context> contexts;
  std::vector<double> times;
  Put("others", driver.Count());
  try {
    while (contexts.size() <= kMostContexts) {
      times.push_back(Milliseconds([&] { contexts.push_back(create()); }));
    }
  } catch (const std::system_error& error) {
    Put("errno", std::abs(error.code().value()));
    Put("error", error.what());
  }
  Put("created", contexts.size());
  Put("counted", driver.Count());
  if (contexts.empty()) return;
  Put("create_ms", Median(times));
  times.clear();
  while (!contexts.empty()) {
    times.push_back(Milliseconds([&] { contexts.pop_back(); }));
  }
  Put("destroy_ms", Median(times));
  // The refusal must have left the device as it was.
  create();
}

}  // namespace npud::selftest
