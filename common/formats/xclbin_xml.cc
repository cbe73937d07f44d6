#include "common/formats/xclbin_xml.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <pugixml.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/formats/artifact_limits.h"
#include "common/formats/message.h"
#include "common/formats/xclbin_sections.h"

namespace npud::formats {
namespace {

// XRT parses the whole XML again for each kernel, and by recursion.
constexpr size_t kMaxXmlBytes = size_t{4} << 20;
constexpr size_t kMaxDeclaredKernels = 256;
constexpr int kMaxDepth = 128;
// XRT copies arguments into a 4 KiB command, after a header, with no check.
constexpr uint64_t kMaxArgumentsBytes = 4000;

class DepthCheck : public pugi::xml_tree_walker {
 public:
  bool for_each(pugi::xml_node&) override { return depth() < kMaxDepth; }
};

// Reads a number as XRT does: in C's notation, and 0 if the value is empty.
absl::StatusOr<uint64_t> Number(pugi::xml_node node, const char* name) {
  const pugi::xml_attribute attribute = node.attribute(name);
  const char* text = attribute.value();
  char* end = nullptr;
  errno = 0;
  const uint64_t value = std::strtoull(text, &end, 0);
  if (!attribute || errno != 0 || (end == text && *text != '\0')) {
    return DamagedXclbin(
        Cat("in its XML, an <", node.name(), "> has no number for ", name));
  }
  return value;
}

// Several elements with one id are the parts of one argument.
absl::Status ReadArguments(pugi::xml_node parent, DeclaredKernel& kernel) {
  const std::string owner = Cat(" of kernel ", Quoted(kernel.name));
  std::map<uint64_t, Argument> by_id;
  std::map<uint64_t, uint64_t> sizes;
  for (const pugi::xml_node node : parent.children("arg")) {
    if (*node.attribute("id").value() == '\0') continue;
    NPUD_ASSIGN_OR_RETURN(const uint64_t id, Number(node, "id"));
    NPUD_ASSIGN_OR_RETURN(const uint64_t offset, Number(node, "offset"));
    NPUD_ASSIGN_OR_RETURN(const uint64_t size, Number(node, "size"));
    NPUD_ASSIGN_OR_RETURN(const uint64_t space,
                          Number(node, "addressQualifier"));
    const bool is_pointer = space == 1 || space == 2;
    sizes[id] += std::min(size, kMaxArgumentsBytes + 1);
    if (offset > kMaxArgumentsBytes ||
        sizes[id] > kMaxArgumentsBytes - offset) {
      kernel.defect.Update(
          DamagedXclbin(Cat("argument ", id, owner, " (", size, " bytes at ",
                            offset, ") does not fit in a command")));
    }
    if (space != 0 && !is_pointer) {
      kernel.defect.Update(DamagedXclbin(
          Cat("argument ", id, owner, " is neither a number nor a buffer")));
    }
    by_id.try_emplace(id,
                      Argument{.index = static_cast<uint32_t>(id),
                               .name = Printable(node.attribute("name").value(),
                                                 kMaxNameBytes),
                               .is_pointer = is_pointer});
  }
  // XRT refuses the whole file over a gap in any kernel.
  std::vector<Argument>& arguments = kernel.arguments;
  for (auto& [id, argument] : by_id) {
    if (id != arguments.size()) {
      return DamagedXclbin(
          Cat("argument ", arguments.size(), owner, " is missing"));
    }
    arguments.push_back(std::move(argument));
  }
  return absl::OkStatus();
}

absl::StatusOr<DeclaredKernel> ReadKernel(pugi::xml_node node) {
  DeclaredKernel kernel = {.name = node.attribute("name").value()};
  NPUD_RETURN_IF_ERROR(CheckKernelName(kernel.name));
  if (const pugi::xml_node data = node.child("extended-data")) {
    NPUD_ASSIGN_OR_RETURN(const uint64_t id, Number(data, "dpu_kernel_id"));
    kernel.id = static_cast<uint16_t>(id);  // XRT keeps as few bits.
  }
  NPUD_RETURN_IF_ERROR(ReadArguments(node, kernel));
  return kernel;
}

}  // namespace

absl::Status CheckKernelName(std::string_view name) {
  constexpr std::string_view kSpecial = R"(\^$|?*+()[]{}:,)";
  const auto plain = [kSpecial](char c) {
    return absl::ascii_isgraph(c) && kSpecial.find(c) == std::string_view::npos;
  };
  if (!name.empty() && name.size() <= kMaxNameBytes &&
      std::ranges::all_of(name, plain)) {
    return absl::OkStatus();
  }
  return Refuse(
      "the xclbin has a kernel or instance named ", Quoted(name),
      ", which XRT cannot look up; use letters, digits and underscores");
}

absl::StatusOr<std::vector<DeclaredKernel>> ReadKernelXml(
    std::string_view xml) {
  if (xml.size() > kMaxXmlBytes) {
    return DamagedXclbin(Cat("its XML has ", xml.size(),
                             " bytes, and the limit is ",
                             FormatBytes(kMaxXmlBytes)));
  }
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(
      xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    return DamagedXclbin(Cat("its XML is not well formed at byte ",
                             parsed.offset, " (", parsed.description(), ")"));
  }
  if (DepthCheck check; !document.traverse(check)) {
    return DamagedXclbin("its XML is nested too deeply");
  }
  std::vector<DeclaredKernel> kernels;
  const pugi::xml_node core =
      document.child("project").child("platform").child("device").child("core");
  for (const pugi::xml_node node : core.children("kernel")) {
    if (kernels.size() == kMaxDeclaredKernels) {
      return DamagedXclbin(
          Cat("it declares more than ", kMaxDeclaredKernels, " kernels"));
    }
    NPUD_ASSIGN_OR_RETURN(kernels.emplace_back(), ReadKernel(node));
  }
  return kernels;
}

}  // namespace npud::formats
