// The C API's clients and buffers.

#include <chrono>
#include <memory>
#include <utility>

#include "client/c/boundary.h"
#include "client/c/objects.h"

namespace npud::c {
namespace {

absl::StatusOr<ClientOptions> Convert(const npud_client_options* theirs) {
  NPUD_ASSIGN_OR_RETURN(const npud_client_options given, Read(theirs));
  NPUD_RETURN_IF_ERROR(CheckFlags(given.flags,
                                  NPUD_CLIENT_NO_RECONNECT |
                                      NPUD_CLIENT_NO_FAST_PATH |
                                      NPUD_CLIENT_EXCLUSIVE,
                                  "npud_client_options.flags"));
  ClientOptions options = {
      .socket = OrEmpty(given.socket),
      .share_group = OrEmpty(given.share_group),
      .label = OrEmpty(given.label),
      .fast_path = (given.flags & NPUD_CLIENT_NO_FAST_PATH) == 0,
      .exclusive = (given.flags & NPUD_CLIENT_EXCLUSIVE) != 0};
  if (given.answer_timeout_ms != 0) {
    options.answer_timeout = std::chrono::milliseconds(given.answer_timeout_ms);
  }
  if (given.flags & NPUD_CLIENT_NO_RECONNECT) {
    options.reconnect_timeout = {};
  } else if (given.reconnect_timeout_ms != 0) {
    options.reconnect_timeout =
        std::chrono::milliseconds(given.reconnect_timeout_ms);
  }
  return options;
}

absl::Status Connect(const npud_client_options* given, npud_client** out) {
  NPUD_RETURN_IF_ERROR(Require(out, "client"));
  NPUD_ASSIGN_OR_RETURN(const ClientOptions options, Convert(given));
  NPUD_ASSIGN_OR_RETURN(Client client, Client::Connect(options));
  *out = new npud_client{std::make_shared<Client>(std::move(client))};
  return absl::OkStatus();
}

absl::Status DescribeDevice(const npud_client* client, npud_device* out) {
  NPUD_RETURN_IF_ERROR(Require(client, "client"));
  NPUD_RETURN_IF_ERROR(Require(out, "device"));
  NPUD_RETURN_IF_ERROR(CheckWritable(out));
  NPUD_ASSIGN_OR_RETURN(const DaemonStatus status, client->client->GetStatus());
  thread_local DeviceInfo device;
  device = status.device;
  Write({.generation = device.generation.c_str(),
         .name = device.name.c_str(),
         .pci_address = device.pci_address.c_str(),
         .state = device.state.c_str(),
         .diagnosis = device.diagnosis.c_str(),
         .columns = device.columns,
         .contexts = status.budget.limit,
         .simulated = device.simulated,
         .copies_buffers = device.copies_buffers,
         .power_mode = ToString(device.power_mode)},
        out);
  return absl::OkStatus();
}

absl::Status Allocate(const npud_client* client, size_t size,
                      npud_buffer** out) {
  NPUD_RETURN_IF_ERROR(Require(client, "client"));
  NPUD_RETURN_IF_ERROR(Require(out, "buffer"));
  NPUD_ASSIGN_OR_RETURN(Buffer buffer, client->client->Allocate(size));
  *out = new npud_buffer{std::move(buffer)};
  return absl::OkStatus();
}

}  // namespace
}  // namespace npud::c

using npud::c::Guarded;

npud_code npud_connect(const npud_client_options* options,
                       npud_client** client) {
  return Guarded([&] { return npud::c::Connect(options, client); });
}

npud_code npud_client_device(const npud_client* client, npud_device* device) {
  return Guarded([&] { return npud::c::DescribeDevice(client, device); });
}

void npud_client_close(npud_client* client) {
  if (client != nullptr) client->client->Close();
}

void npud_client_free(npud_client* client) {
  npud_client_close(client);
  delete client;
}

npud_code npud_allocate(const npud_client* client, size_t size,
                        npud_buffer** buffer) {
  return Guarded([&] { return npud::c::Allocate(client, size, buffer); });
}

void* npud_buffer_data(const npud_buffer* buffer) {
  return buffer != nullptr ? buffer->buffer.data() : nullptr;
}

void npud_buffer_free(npud_buffer* buffer) { delete buffer; }
