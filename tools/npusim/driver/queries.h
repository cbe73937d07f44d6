// GET_INFO, GET_ARRAY and SET_STATE. Each returns an errno or 0.

#ifndef NPUD_TOOLS_NPUSIM_DRIVER_QUERIES_H_
#define NPUD_TOOLS_NPUSIM_DRIVER_QUERIES_H_

#include "common/amdxdna/abi.h"
#include "tools/npusim/driver/buffers.h"
#include "tools/npusim/model/device.h"

namespace npud::sim {

// The caller, as the lists of contexts know it.
Process ThisProcess();

int GetInfo(Device& device, Token file, amdxdna::GetInfo& request);
int GetArray(Device& device, Token file, const Buffers& own,
             amdxdna::GetArray& request);
int SetState(Device& device, const amdxdna::GetInfo& request);

}  // namespace npud::sim

#endif  // NPUD_TOOLS_NPUSIM_DRIVER_QUERIES_H_
