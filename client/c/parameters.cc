// The C API's scratchpad parameters.

#include "npud/parameters.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "client/c/boundary.h"

struct npud_parameters {
  npud::Parameters parameters;
};

using npud::c::Guarded;
using npud::c::Require;

npud_code npud_parameters_load(const char* path, const char* kernel,
                               npud_parameters** parameters) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(path, "path"));
    NPUD_RETURN_IF_ERROR(Require(parameters, "parameters"));
    NPUD_ASSIGN_OR_RETURN(
        auto loaded, npud::Parameters::Load(path, npud::c::OrEmpty(kernel)));
    *parameters = new npud_parameters{std::move(loaded)};
    return absl::OkStatus();
  });
}

npud_code npud_parameters_write(const npud_parameters* parameters,
                                const npud_parameter_value* values,
                                size_t count, void* scratchpad, size_t size) {
  return Guarded([&] {
    NPUD_RETURN_IF_ERROR(Require(parameters, "parameters"));
    NPUD_RETURN_IF_ERROR(Require(scratchpad, "scratchpad"));
    if (reinterpret_cast<uintptr_t>(scratchpad) % sizeof(uint32_t) != 0) {
      return absl::InvalidArgumentError(
          "`scratchpad` must begin at a multiple of 4 bytes");
    }
    std::vector<npud::ParameterValue> converted;
    for (size_t i = 0; i < count; ++i) {
      NPUD_RETURN_IF_ERROR(Require(values, "values"));
      NPUD_ASSIGN_OR_RETURN(const auto value, npud::c::Read(values, i));
      NPUD_RETURN_IF_ERROR(Require(value.name, "name"));
      converted.emplace_back(value.name, value.number, value.is_bits != 0);
    }
    return parameters->parameters.Write(
        converted,
        {static_cast<uint32_t*>(scratchpad), size / sizeof(uint32_t)});
  });
}

void npud_parameters_free(npud_parameters* parameters) { delete parameters; }
