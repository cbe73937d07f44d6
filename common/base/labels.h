#ifndef NPUD_COMMON_BASE_LABELS_H_
#define NPUD_COMMON_BASE_LABELS_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace npud {

// "OUTER / INNER", made printable, so that work is found by its own name and by
// that of whatever started it. An empty part is left out, and so is an `inner`
// with which `outer` ends already.
//
// To fit `limit` bytes, `inner` loses its middle first, down to a third of the
// room, and then `outer` does.
std::string NestLabel(std::string_view outer, std::string_view inner,
                      size_t limit);

// `label` nested in $NPUD_LABEL. It replaces one that is only a default.
std::string InheritLabel(std::string_view label, size_t limit);

}  // namespace npud

#endif  // NPUD_COMMON_BASE_LABELS_H_
