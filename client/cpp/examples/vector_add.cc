// Adds two vectors on the NPU. Usage: vector_add DESIGN_FOLDER

#include <npud/npud.h>

#include <iostream>
#include <numeric>

int main(int argc, char** argv) try {
  npud::Client client = npud::Client::Connect().value();
  npud::Kernel kernel = client.Load(argc > 1 ? argv[1] : ".").value();
  npud::Buffer a = client.Allocate<float>(128 * 128).value();
  npud::Buffer b = client.Allocate<float>(128 * 128).value();
  npud::Buffer sum = client.Allocate<float>(128 * 128).value();
  std::iota(a.span<float>().begin(), a.span<float>().end(), 0.0f);
  std::iota(b.span<float>().begin(), b.span<float>().end(), 0.5f);
  npud::RunResult result = kernel.Run({a, b, sum}).value();
  std::cout << "sum[100] = " << sum.span<float>()[100]
            << (result.simulated ? " (simulated)\n" : "\n");
} catch (const absl::BadStatusOrAccess& error) {
  std::cerr << error.status().message() << "\n";
  return 1;
}
