#include "tools/npusim/array/tiles.h"

#include <bit>
#include <utility>

namespace npud::sim {

void Tiles::Lose() {
  lost_a_load_ |= std::exchange(loaded_, std::nullopt).has_value();
  afresh_ = true;
}

Course Tiles::Start(const Command& command) {
  using End = Course::End;
  if (command.rejected) return {End::kFails};
  Course course = {.digest = command.digest};
  const auto use = [&](const Design& design) {
    course.design = design;
    course.digest = std::rotl(course.digest, 7) ^ design.digest;
  };
  for (const PdiLoad& load : command.loads) {
    if (!loaded_ || loaded_->address != load.address) {
      loaded_ = load;
      afresh_ = true;
    }
    use(loaded_->design);
  }
  if (command.loads.empty()) {
    // A full ELF's entry that goes on from where an earlier one loaded.
    if (!command.design && !loaded_ && lost_a_load_) return {End::kStalls};
    use(loaded_ ? loaded_->design : command.design.value_or(Design()));
  }
  if (command.endless ||
      course.design.generation.value_or(generation_) != generation_) {
    return {End::kStalls};
  }
  course.afresh = std::exchange(afresh_, false);
  if (course.afresh) spent_ = false;
  const Function function = course.design.function;
  if (function == Function::kHang ||
      (function == Function::kOneShot && std::exchange(spent_, true))) {
    course.end = End::kHangs;
  }
  return course;
}

}  // namespace npud::sim
