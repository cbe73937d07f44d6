// One made-up history of the executor: clients come, submit, cancel and die,
// while some domains' workers die, hang and answer late. It checks that:
//
//  - A job waits its turn until its deadline, and fails for no other client's
//  sake.
//  - A dead client's runs end, and all that it held is freed.
//  - A job runs at most once, ends once, and is not on the NPU when it has
//  ended.
//  - Tile state is said to have lasted only if it has.

#ifndef NPUD_TESTS_EXECUTOR_HISTORY_H_
#define NPUD_TESTS_EXECUTOR_HISTORY_H_

#include <cstdint>
#include <functional>
#include <string>

#include "proto/worker.pb.h"

namespace npud::daemon {

// Returns a number below its argument.
using Choose = std::function<uint32_t(uint32_t)>;

// Returns the first promise that was broken, or nothing. With `tamper`, faulty
// workers also lie, and so only what concerns other domains is checked.
std::string PlayHistory(
    const Choose& choose,
    std::function<void(wire::FromWorker&)> tamper = nullptr);

}  // namespace npud::daemon

#endif  // NPUD_TESTS_EXECUTOR_HISTORY_H_
