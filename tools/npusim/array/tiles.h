// What a context's columns remember from one run to the next.

#ifndef NPUD_TOOLS_NPUSIM_ARRAY_TILES_H_
#define NPUD_TOOLS_NPUSIM_ARRAY_TILES_H_

#include <cstdint>
#include <optional>

#include "tools/npusim/array/command.h"
#include "tools/npusim/array/design.h"

namespace npud::sim {

// How a command goes, given what ran before it.
struct Course {
  enum class End {
    kCompletes,
    kFails,
    kHangs,   // After a quarter of its output.
    kStalls,  // Hangs with nothing moved.
  };

  bool answers() const { return end == End::kCompletes || end == End::kFails; }

  End end = End::kCompletes;
  // The one that is on the array, which need not be the one it asked for.
  Design design;
  uint64_t digest = 0;  // Of the command, and every design that it ran on.
  bool afresh = false;  // The tiles' memory starts at zero.
};

class Tiles {
 public:
  explicit Tiles(Generation generation) : generation_(generation) {}

  // Another context has run on the columns, or they were reset or powered down.
  void Lose();

  // Takes the context's next command.
  Course Start(const Command& command);

 private:
  Generation generation_;
  // The firmware knows a PDI by its address alone, and skips loading it again.
  std::optional<PdiLoad> loaded_;
  bool lost_a_load_ = false;
  bool afresh_ = true;
  bool spent_ = false;  // A one-shot design has run.
};

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_ARRAY_TILES_H_
